use std::net::IpAddr;

use guard_common::bus::{BusScan, key_of};
use guard_common::lookup::Lookup;
use guard_common::network::Endpoint;
use guard_sys::interfaces::InterfaceAddress;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::machine::{hosts_in, resolvers_in};
use super::servers::{Server, bus_calls, listener_names};
use super::*;
use crate::{Error, Grant, Options, Person, Policy, Sources, Verdict};

fn load(text: &str, is_projects: bool) -> Result<Policy, Error> {
    let scratch = tempfile::tempdir().unwrap();
    let (home, project) = (scratch.path().join("home"), scratch.path().join("project"));
    std::fs::create_dir_all(&project).unwrap();
    let file = project.join(if is_projects { crate::PROJECT_FILE } else { "given.toml" });
    std::fs::write(&file, text).unwrap();
    let policy_files = if is_projects { Vec::new() } else { vec![file] };
    let options = Options { projects: vec![project], policy_files, ..Options::default() };
    Policy::new(&Sources::read(&options, &Person::new(4242, home))?)
}

fn machine() -> Circumstances {
    let interface = |interface: &str, address: &str| InterfaceAddress {
        interface: interface.into(),
        address: address.parse().unwrap(),
        prefix_bits: 16,
    };
    let mut machine = Machine::with_interfaces(vec![
        interface("eth0", "10.1.0.5"),
        interface("docker0", "172.17.0.1"),
    ]);
    machine.hosts = hosts_in(
        "\u{feff}127.0.0.1 localhost ads.example\r\n\r\n10.1.0.9 DB.corp.example. # the real one\r\n",
    );
    machine.resolvers =
        resolvers_in("; by hand\r\nnameserver fe80::1%eth0\nnameserver 169.254.169.254\n");
    Circumstances { machine, remotes: vec!["git.example:22".into()], ..Circumstances::default() }
}

/// Each case is `ADDRESS PORT [NAME] RULE`, with `-` for a connection that is allowed.
fn check(policy: &str, now: &Circumstances, cases: &str) {
    let plan = Plan::new(&load(policy, false).unwrap(), now);
    for case in cases.split(',') {
        let words: Vec<&str> = case.split_whitespace().collect();
        let to = destination(
            words[0].parse().unwrap(),
            words[1].parse().unwrap(),
            (words.len() == 4).then_some(words[2]),
        );
        let decision = plan.judge(&to);
        let rule = decision.rule.filter(|_| decision.verdict != Verdict::Allow);
        assert_eq!(rule.as_deref().unwrap_or("-"), *words.last().unwrap(), "{case}");
    }
}

#[test]
fn by_default_only_sensitive_ports_on_other_machines_ask() {
    check("", &machine(), "1.2.3.4 443 -, 1.2.3.4 5432 network.database, 2001:db8::1 587 network.mail, 10.1.0.6 22 network.ssh,
        127.0.0.1 5432 -, ::1 25 -, 0.0.0.0 6379 -, ::ffff:127.0.0.1 3306 -, 10.1.0.5 5432 -, 172.17.0.2 5432 -,
        169.254.169.254 80 network.metadata, ::ffff:169.254.170.2 80 network.metadata, fd00:ec2::254 80 network.metadata,
        169.254.169.254 80 metadata.google.internal network.metadata, 169.254.169.254 53 -");
    let (plan, mut ssh) = (
        Plan::new(&load("", false).unwrap(), &machine()),
        destination([1, 2, 3, 4].into(), 22, None),
    );
    for traits in [Server::named("ssh-agent").unwrap().bit(), Endpoint::DATAGRAM] {
        ssh.endpoint.traits = traits;
        assert_eq!(plan.judge(&ssh).verdict, Verdict::Allow);
    }
    check(
        "[rules]\n'network.database' = 'off'",
        &machine(),
        "1.2.3.4 5432 -, 1.2.3.4 25 network.mail",
    );
}

#[test]
fn deny_outranks_an_answer_which_outranks_ask_and_allow() {
    let policy = "[network]\ndeny = ['*.corp.example', '*:9', 'ads.example', 'localhost:7']\nask = ['10.0.0.0/8']\nallow = ['10.2.0.0/16', 'mail.example']";
    let grants =
        ["a.corp.example:80", "10.3.0.1:80"].map(|host| Grant::Connection(host.into())).into();
    check(policy, &Circumstances { grants, ..machine() }, "1.1.1.1 80 a.corp.example network.deny, 1.1.1.1 80 corp.example -,
        10.1.0.9 80 network.deny, 10.2.0.1 80 network.ask, 10.3.0.1 80 -, 10.3.0.1 81 network.ask, 1.1.1.1 25 mail.example -,
        1.1.1.1 9 network.deny, 127.0.0.1 9 -, 127.0.0.1 80 -, 127.0.0.1 7 network.deny, 127.0.0.1 80 ads.example network.deny");
}

#[test]
fn strict_allows_its_sets_and_a_phase_only_narrows() {
    let cases = "1.1.1.1 443 api.anthropic.com -, 1.1.1.1 443 us-east5-aiplatform.googleapis.com -, 127.0.0.1 3000 -";
    check("profile = 'strict'", &machine(), &format!("{cases}, 1.1.1.1 443 pypi.org -, 1.1.1.1 8443 pypi.org network.default,
        1.1.1.1 443 pypi.org.evil.example network.default, 1.1.1.1 443 evilpypi.org network.default, 1.1.1.1 443 network.default,
        1.1.1.1 443 git.example network.default"));
    let hosts = ["@registries", "x.example"].map(|host| host.parse().unwrap()).into();
    let now =
        Circumstances { phase: Some(PhaseHosts { phase: "plan".into(), hosts }), ..machine() };
    check(
        "",
        &now,
        &format!(
            "{cases}, 1.1.1.1 443 pypi.org -, 1.1.1.1 80 y.example phase.network, 1.1.1.1 25 x.example network.mail"
        ),
    );
}

#[test]
fn a_project_that_is_not_trusted_can_only_tighten() {
    let text = "[network]\ndefault = 'allow'\nallow = ['*']\ndeny = ['x.example']\n[rules]\nsockets = 'allow'";
    let policy = load(text, true).unwrap();
    let verdicts =
        ["1.1.1.1:5432", "x.example:80"].map(|to| policy.judge_connection(to).unwrap().verdict);
    assert_eq!((verdicts, policy.warnings().len()), ([Verdict::Ask, Verdict::Deny], 2));
    assert_eq!(Plan::new(&policy, &machine()).open_servers, 0);
    let opened =
        Plan::new(&load("[rules]\n'sockets.docker' = 'allow'", false).unwrap(), &machine());
    assert_eq!(opened.open_servers, Server::named("docker").unwrap().bit());
}

#[test]
fn an_entry_that_names_no_host_is_an_error_with_its_line() {
    for bad in [
        "https://a.example",
        "a.example/x",
        "10.0.0/8",
        "10.0.0.0/33",
        "10.*",
        "a:0-",
        "a:70000",
        "*.*.a",
        ".a.example",
        "bücher.example",
        "",
        "@model",
        "[::1]80",
    ] {
        let error =
            load(&format!("[network]\ndeny = [\n'{bad}']"), false).err().expect(bad).to_string();
        assert!(error.contains("given.toml:3"), "{error}");
    }
}

#[test]
fn the_defaults_fit_the_kernels_tables() {
    assert!(
        Server::all().count() <= 24 && listener_names().len() <= 256 && bus_calls().count() <= 512
    );
    assert!(
        Server::of_bus().bit() != 0
            && Plan::new(&load("profile = 'strict'", false).unwrap(), &machine()).rules.len() > 100
    );
}

#[test]
fn a_name_from_a_resolver_cannot_widen_a_grant() {
    for name in ["*", "*.example", "a b", "0.0.0.0/0", "@models"] {
        let name = text_of(&destination([1, 2, 3, 4].into(), 25, Some(name)).name);
        let remote =
            Remote::Host { address: [1, 2, 3, 4].into(), port: 25, name, is_datagram: false };
        assert_eq!(remote.grant(), Grant::Connection("1.2.3.4:25".into()));
    }
}

fn dns_answer(name: &str, addresses: &[IpAddr], other: &[u8]) -> Vec<u8> {
    let labels: Vec<u8> = name
        .split('.')
        .flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat())
        .chain([0])
        .collect();
    let record = |owner: &[u8], kind: u8, data: &[u8]| {
        [owner, &[0, kind, 0, 1, 0, 0, 0, 9, 0, data.len() as u8], data].concat()
    };
    let mut message = [
        &[7, 7, 0x81, 0x80, 0, 1, 0, addresses.len() as u8 + 1, 0, 0, 0, 1],
        &labels[..],
        &[0, 1, 0, 1],
    ]
    .concat();
    message.extend(record(&labels, 5, other));
    for address in addresses {
        message.extend(match address {
            IpAddr::V4(address) => record(&[0xc0, 12], 1, &address.octets()),
            IpAddr::V6(address) => record(&[1, b'a', 0xc0, 12], 28, &address.octets()),
        });
    }
    // The address of a name server is no answer.
    [message, record(&[0xc0, 12], 1, &[6, 6, 6, 6])].concat()
}

fn learnt(
    lookup: &mut Lookup,
    bytes: &[u8],
    read: fn(&mut Lookup, u8) -> bool,
) -> Vec<(String, IpAddr)> {
    let mut names = Vec::new();
    for byte in bytes {
        if read(lookup, *byte) {
            names.push((text_of(&lookup.name).unwrap_or_default(), ip_of(lookup.address)));
        }
    }
    names
}

fn bus_call(method: &str, argument: &str, length: fn(u32) -> [u8; 4]) -> Vec<u8> {
    let string = |text: &str| [&length(text.len() as u32), text.as_bytes(), &[0]].concat();
    [
        b"l\x01\x00\x01\x06\x01s\0",
        &string("org.a.service")[..],
        b"\0\x03\x01s\0",
        &string(method),
        &string(argument),
    ]
    .concat()
}

const NAME: &str = "[a-cA-C][a-c-]{0,20}(\\.[a-c]{1,20}){0,4}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_kernels_rule_matches_the_names_that_its_pattern_does(pattern in "[ab]{0,10}\\*?[ab]{1,3}(\\.[ab]{1,2})?", name in "[ab]{1,12}(\\.[ab]{1,2})?") {
        let pattern: HostPattern = pattern.parse().unwrap();
        for name in [name.clone(), pattern.name().unwrap().replace('*', &name.repeat(20))] {
            let to = destination([1, 2, 3, 4].into(), 1, Some(&name));
            prop_assert_eq!(pattern.rule(0).matches(&to.endpoint, &to.name), pattern.has_name(&name));
        }
    }

    #[test]
    fn a_range_holds_the_addresses_that_share_its_bits(base: u32, other: u32, bits in 0..=32u32) {
        let rule = format!("{}/{bits}:5-6", std::net::Ipv4Addr::from(base)).parse::<HostPattern>().unwrap().rule(0);
        let other = base ^ other >> (other % 32);
        let matches = |address: IpAddr, port| rule.matches(&destination(address, port, None).endpoint, &Default::default());
        prop_assert_eq!(matches(other.to_be_bytes().into(), 6), (base ^ other).leading_zeros() >= bits);
        prop_assert!(!matches(base.to_be_bytes().into(), 7) && !matches(u128::from(base).to_be_bytes().into(), 6));
    }

    #[test]
    fn a_pattern_reads_back_as_it_is_shown(written in "[\\[\\]a1:./*-]{0,12}|\\[?(fd00)?::1?(/[0-9])?\\]?(:[0-9]{1,2}(-99)?)?|\\PC{0,9}") {
        if let Ok(pattern) = written.parse::<HostPattern>() {
            prop_assert_eq!(pattern.to_string().parse(), Ok(pattern));
        }
    }

    #[test]
    fn an_answer_gives_its_addresses_the_name_that_was_asked_for(
        name in NAME, addresses in prop::collection::vec(any::<IpAddr>(), 0..6), other in prop::collection::vec(any::<u8>(), 0..20), noise: Vec<u8>,
    ) {
        let expected: Vec<_> = addresses.iter().map(|address| (name.to_lowercase(), address.to_canonical())).collect();
        let (answer, mut lookup) = (dns_answer(&name, &addresses, &other), Lookup::default());
        let framed = [&(answer.len() as u16).to_be_bytes(), &answer[..]].concat();
        prop_assert_eq!(learnt(&mut lookup, &framed.repeat(2), Lookup::read_dns), [&expected[..], &expected].concat());
        learnt(&mut lookup, &noise, Lookup::read_dns);
        lookup.begin_datagram();
        prop_assert_eq!(&learnt(&mut lookup, &answer, Lookup::read_dns), &expected);

        let listed = |address: &IpAddr| match address {
            IpAddr::V4(address) => serde_json::json!({"family": 2, "address": address.octets()}),
            IpAddr::V6(address) => serde_json::json!({"family": 10, "address": address.octets()}),
        };
        let reply = serde_json::json!({"parameters": {"addresses": Vec::from_iter(addresses.iter().map(listed)), "name": "alias"}});
        let request = format!("{{\"method\":\"io.systemd.Resolve.ResolveHostname\",\"parameters\":{{\"name\":\"{name}.\",\"flags\":0}}}}\0");
        for (requests, expected) in [(1, &expected[..]), (2, &[])] {
            let mut lookup = Lookup::default();
            lookup.begin_varlink();
            for byte in request.repeat(requests).bytes() {
                lookup.read_request(byte);
            }
            prop_assert_eq!(learnt(&mut lookup, reply.to_string().as_bytes(), Lookup::read_reply), expected);
        }
    }

    #[test]
    fn a_call_is_found_by_its_method_and_not_by_its_text(noise: Vec<u8>, unit in "[a-z.-]{0,40}", is_big: bool) {
        let guarded = |method, argument: &str| {
            let (mut scan, bytes) = (BusScan::default(), bus_call(method, argument, if is_big { u32::to_be_bytes } else { u32::to_le_bytes }));
            let keys: Vec<u64> = noise.iter().chain(&bytes).map(|byte| scan.read(*byte)).collect();
            bus_calls().map(|(key, _)| key).find(|key| keys.contains(key))
        };
        prop_assert_eq!(guarded("StartTransientUnit", &format!("{unit}.service")), Some(key_of(b"StartTransientUnit.service")));
        prop_assert_eq!(guarded("HostCommand", &unit), Some(key_of(b"HostCommand")));
        prop_assert_eq!([guarded("StartTransientUnit", &format!("{unit}.scope")), guarded("Notify", "Restart"), guarded("GetUnit", "a.service")], [None; 3]);
    }
}
