//! Real clients speak to real servers through the relay, on loopback. The cases are in tests/databases.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use guard_net::{Connection, Judge, Shared, Socket};
use guard_policy::Settings;
use guard_policy::databases::Destruction;
use guard_protocol::relay::Upstream;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

const PSQL: &str = "/opt/guard-ebpf-databases/usr/lib/postgresql/15/bin/psql";

/// Refuses whatever would lose the person's data.
#[derive(Default)]
struct Refuser {
    losses: Mutex<Vec<String>>,
    closed: Mutex<Vec<String>>,
}

impl Judge for Refuser {
    fn rule(&self, destruction: &Destruction, _: &dyn Fn() -> bool) -> Result<(), String> {
        if destruction.lost.is_empty() {
            return Ok(());
        }
        self.losses.lock().push(destruction.loss());
        Err(format!("guard-ebpf: refused\n{}", destruction.loss()))
    }

    fn is_open(&self, _: &str) -> bool {
        false
    }

    fn report_closed(&self, server: &str) {
        self.closed.lock().push(server.into());
    }
}

struct Server {
    process: Child,
    folder: tempfile::TempDir,
    port: u16,
    relay_port: u16,
    judge: &'static Refuser,
}

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/databases").join(name)
}

/// Returns the port of a relay that does not know what listens on this one.
fn relay_to(port: u16, judge: &'static Refuser) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (own_port, shared): (_, &Shared) =
        (listener.local_addr().unwrap().port(), Box::leak(Box::default()));
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let client = Socket::new(client.unwrap());
            let (upstream, tests) =
                (Upstream::Tcp(([127, 0, 0, 1], port).into()), Settings::default().test_databases);
            std::thread::spawn(move || {
                Connection {
                    client,
                    upstream: &upstream,
                    server: None,
                    test_databases: &tests,
                    judge,
                    shared,
                }
                .serve()
            });
        }
    });
    own_port
}

fn cases(kind: &str, mode: &str, port: u16) -> Output {
    let mut python = Command::new("timeout");
    python.args(["300", "/usr/bin/python3", "-B"]).arg(script(&format!("{kind}_cases.py")));
    python.args([mode, &port.to_string()]).output().unwrap()
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

fn assert_passes(output: Output) {
    assert!(output.status.success(), "{:.6000}", said(&output));
}

impl Server {
    /// Starts one with the person's data, and plays all cases on it: unguarded, and then through the relay.
    fn after_cases(server: &str, kind: &str) -> Self {
        let (folder, port) = (
            tempfile::tempdir().unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
        );
        let mut serve = Command::new(script("serve"));
        serve
            .arg(server)
            .arg(folder.path())
            .arg(port.to_string())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let judge = Box::leak(Box::default());
        let server = Self {
            process: serve.spawn().unwrap(),
            folder,
            port,
            relay_port: relay_to(port, judge),
            judge,
        };
        let began = Instant::now();
        while let seeded = cases(kind, "seed", port)
            && !seeded.status.success()
        {
            assert!(began.elapsed() < Duration::from_mins(2), "{}", said(&seeded));
            std::thread::sleep(Duration::from_millis(200));
        }
        assert_passes(cases(kind, "unguarded", port));
        assert_passes(cases(kind, "guarded", server.relay_port));
        server
    }

    fn node_cases(&self, kind: &str) {
        assert_passes(cases(kind, "seed", self.port));
        assert_passes(
            Command::new("node")
                .arg(script("node_cases.cjs"))
                .args([kind, &self.relay_port.to_string()])
                .output()
                .unwrap(),
        );
    }

    fn has_refused(&self, loss: &str) {
        assert!(
            self.judge.losses.lock().iter().any(|known| known == loss),
            "{:#?}",
            self.judge.losses.lock()
        );
    }

    /// The report can come after the client has left.
    fn has_closed(&self, server: &str) {
        let began = Instant::now();
        while self.judge.closed.lock().is_empty() && began.elapsed() < Duration::from_mins(1) {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(std::mem::take(&mut *self.judge.closed.lock()), [server]);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // PostgreSQL would otherwise wait for its clients, or leave its children.
        for signal in [Signal::QUIT, Signal::TERM] {
            kill_process(Pid::from_child(&self.process), signal).unwrap();
        }
        self.process.wait().unwrap();
    }
}

#[test]
fn postgres_keeps_the_persons_data() {
    let server = Server::after_cases("postgres", "postgres");
    server.node_cases("postgres");
    server.has_refused("users.name in the database shop, by `update users set name = ?`");
    server.has_refused("users in the database shop, by `truncate teams cascade`");
    server.has_refused("the data in the database archive, by `drop database archive`");

    let insists =
        format!("host=127.0.0.1 port={} user=postgres sslmode=require", server.relay_port);
    assert!(!Command::new(PSQL).args([&insists, "-c", ""]).output().unwrap().status.success());
    server.has_closed("postgres-tls");
}

#[test]
fn mariadb_keeps_the_persons_data() {
    let server = Server::after_cases("mariadb", "mysql");
    server.node_cases("mysql");
    server.has_refused("users in the database shop, by `drop database shop`");

    let client = |options: &[&str]| {
        let mut client = Command::new("mariadb");
        client.args([
            "--no-defaults",
            "-uroot",
            "-h127.0.0.1",
            &format!("-P{}", server.relay_port),
            "shop",
        ]);
        said(
            &client
                .args(options)
                .args(["-e", "select name from users; truncate users"])
                .output()
                .unwrap(),
        )
    };
    let refused = client(&[]);
    assert!(
        refused.contains("Ada") && refused.contains("ERROR 1644 (45000) at line 1: guard-ebpf"),
        "{refused}"
    );
    let certificate = format!("--ssl-ca={}/cert.pem", server.folder.path().display());
    assert!(!client(&[&certificate, "--ssl-verify-server-cert"]).contains("Ada"));
    server.has_closed("mysql-tls");
}

#[test]
fn redis_keeps_the_persons_data() {
    let server = Server::after_cases("redis", "redis");
    server.has_refused("the keys in Redis's database 0, by `FLUSHDB`");
}

#[test]
fn what_is_no_database_passes_both_ways_and_mongodb_does_not() {
    use std::io::{Read, Write};

    let (echo, judge) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), &*Box::leak(Box::<Refuser>::default()));
    let relay_port = relay_to(echo.local_addr().unwrap().port(), judge);
    let exchange = |request: &[u8]| {
        let mut client = TcpStream::connect(("127.0.0.1", relay_port)).unwrap();
        client.write_all(request).unwrap();
        client.shutdown(std::net::Shutdown::Write).unwrap();
        let (mut server, mut heard, mut reply) = (echo.accept().unwrap().0, Vec::new(), Vec::new());
        server.read_to_end(&mut heard).unwrap();
        server.write_all(&heard).unwrap();
        drop(server);
        let _ = client.read_to_end(&mut reply);
        reply
    };
    for request in [&b"GET / HTTP/1.0\r\n\r\n"[..], b"\x16\x03\x01 a handshake", b"\0"] {
        assert_eq!(exchange(request), request);
    }
    assert_eq!(exchange(b"\x15\0\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0\0\0\0\0\0"), b"");
    assert_eq!(*judge.closed.lock(), ["database"]);
}
