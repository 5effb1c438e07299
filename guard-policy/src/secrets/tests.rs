use std::path::Path;

use bstr::{BString, ByteSlice};
use guard_common::secret::{MAX_STORES, NameEnds, store_bits, store_in};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::values::secrets_in;
use super::*;

const VALUE: &str = "q7ZkRm4wXp90Lt";

fn found(find: fn(&[u8]) -> Vec<std::ops::Range<usize>>, text: &str) -> Vec<&str> {
    let mut values: Vec<&str> = find(text.as_bytes()).into_iter().map(|at| &text[at]).collect();
    values.dedup();
    values
}

#[test]
fn a_tools_file_holds_a_secret_in_each_format() {
    for format in [
        "//registry.example/:_authToken=@@",
        "//127.0.0.1:4873/:_authToken=@@",
        "//registry.example/:_auth=@@",
        "DB=\"Server=db;User Id=app;Password=@@;Pooling=true\"",
        "machine example.com login dev password @@",
        "https://dev:@@@example.com",
        "db.example.com:5432:*:dev:@@",
        r#"{"auths": {"ghcr.io": {"auth": "@@"}}}"#,
        "users:\r\n- user:\r\n    token: @@\r\n",
        "    client-key-data: @@",
        "github.com:\n    oauth_token: @@",
        "<server><password>@@</password></server>",
        "[registry]\ntoken = \"@@\"",
        "aws_secret_access_key = @@",
    ] {
        assert_eq!(found(secrets_in, &format.replacen("@@", VALUE, 1)), [VALUE], "{format}");
    }
    for plain in [
        "fund=false\nregistry=https://registry.example/",
        "//registry.example/:_authToken=${NPM_TOKEN}",
        r#"{"auths": {}, "credsStore": "desktop"}"#,
        "[default]\nregion = eu-west-1",
        "<password>${env.PASSWORD}</password>",
        "always-auth=true",
    ] {
        assert_eq!(found(secrets_in, plain), [""; 0], "{plain}");
    }
}

#[test]
fn settings_with_placeholders_and_public_values_hold_no_secret() {
    for plain in [
        "PORT=3000\nDEBUG=true\nHOST=localhost",
        "API_KEY=\nSECRET_KEY=changeme\nTOKEN=your-token-here\nPASSWORD=<password>",
        "DATABASE_URL=postgres://postgres:postgres@localhost:5432/app",
        "NEXT_PUBLIC_API_KEY=q7ZkRm4wXp90Lt",
        "PRIVATE_KEY_PATH=./keys/server.pem",
        "GIT_SHA=3f786850e387550fdab836ed7e6dc881de23001b",
    ] {
        assert_eq!(found(settings_secrets_in, plain), [""; 0], "{plain}");
    }
    for format in [
        "export TOKEN='@@' # ours",
        "URL=mysql://app:@@@db/app",
        "# OLD_PASSWORD=@@",
        "STRIPE_SECRET = \"@@\"\r\n",
    ] {
        assert_eq!(
            found(settings_secrets_in, &format.replacen("@@", VALUE, 1)),
            [VALUE],
            "{format}"
        );
    }
}

#[test]
fn well_known_keys_count_unless_they_are_made_up() {
    let key = format!("ghp_{}", "aB3".repeat(12));
    let pem = format!(
        "-----BEGIN {0}-----\n{1}\n-----END {0}-----",
        "OPENSSH PRIVATE KEY",
        "b3Bl".repeat(17)
    );
    assert_eq!(found(keys_in, &format!("token = '{key}'")), [&key]);
    assert_eq!(found(keys_in, &pem).len(), 1);
    let header = format!("if line == '-----BEGIN RSA {}-----':", "PRIVATE KEY");
    for text in [
        format!("AKIA{}", "IOSFODNN7EXAMPLE"),
        format!("ghp_{}", "x".repeat(36)),
        header,
        "sk-learn-is-a-library-for-python".into(),
    ] {
        assert_eq!(found(keys_in, &text), [""; 0], "{text}");
    }
}

#[test]
fn examples_are_no_settings() {
    for name in [".env", ".env.local", ".env.production.local", "prod.env", ".envrc", ".dev.vars"] {
        assert!(is_settings_file(name.as_bytes()), "{name}");
    }
    for name in
        [".env.example", ".env.sample", "example.env", ".env.local.template", ".environment", "env"]
    {
        assert!(!is_settings_file(name.as_bytes()), "{name}");
    }
    assert!(is_secret_file(Path::new("/home/dev/.aws/credentials"), [b"", b""]));
    assert!(!is_secret_file(Path::new("/home/dev/project/credentials"), [b"", b""]));
}

#[test]
fn each_store_has_a_number_of_its_own() {
    assert!(DEFAULTS.store.len() < MAX_STORES);
    assert!((0..=MAX_STORES as u8).all(|store| store_in(store_bits(store)) == store));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_learnt_value_is_masked_in_any_text(value in "[A-Z][a-z][0-9]{5}[A-Za-z0-9]{3,40}", before: Vec<u8>, after: Vec<u8>) {
        let mut known = KnownValues::default();
        known.learn_settings(format!("PORT=1\r\nDB_PASSWORD=\"{value}\"\r\n").as_bytes());
        let mut text = BString::from([&before, value.as_bytes(), &after].concat());
        prop_assert!(!masked_line(&text, &known, false).contains_str(&value));
        known.mask(&mut text);
        prop_assert_eq!(text, [&before, crate::redact::MARK.as_bytes(), &after].concat());
    }

    #[test]
    fn whatever_a_file_holds_its_secrets_lie_in_it(text in "(?s)(password|token|[:=@/\"' \n]|://|ghp_|[a-zA-Z0-9]{1,24}|.){0,30}") {
        let text = text.as_bytes();
        prop_assert!(settings_secrets_in(text).iter().all(|at| text.get(at.clone()).is_some_and(|value| !value.is_empty())));
        let masked = masked_line(text, &KnownValues::default(), true);
        prop_assert!(masked == text || masked.contains_str(crate::redact::MARK));
    }

    #[test]
    fn the_ends_of_a_name_say_what_the_whole_does(name in "(\\.env|\\.pub|\\.|example|[a-c]){1,4}") {
        let ends = NameEnds::of(name.as_bytes());
        prop_assert_eq!(ends.is_public_key(), name.ends_with(".pub"));
        prop_assert_eq!(ends.is_dotenv(), (name == ".env" || name.starts_with(".env.")) && !name.ends_with("example"));
    }
}
