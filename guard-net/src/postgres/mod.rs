//! PostgreSQL's protocol. One thread reads the client's `requests`, another the server's replies, and
//! `awaited` says which request each reply belongs to.

mod awaited;
mod catalog;
mod messages;
mod probes;
mod requests;

use std::io::{self, Read, Write};

use bstr::ByteSlice;

use self::awaited::{Fate, Tracker};
use self::messages::{CANCEL_REQUEST, GSS_REQUEST, Header, Login, TLS_REQUEST, read_opening};
use self::requests::Requests;
use crate::pipe::{Pipe, both_ways};
use crate::{Connection, Socket};

/// The id of the kind of server that is PostgreSQL under TLS.
pub const TLS: &str = "postgres-tls";

pub fn serve(connection: &Connection, mut server: Socket) -> io::Result<()> {
    let (mut client, mut has_declined_tls) = (connection.client.clone(), false);
    let opening = loop {
        let opening = match read_opening(&mut client) {
            // A client that insists on TLS leaves without a word.
            Err(_) if has_declined_tls => return report_if_tls_is_offered(connection, server),
            opening => opening?,
        };
        match messages::code_of(&opening) {
            TLS_REQUEST if connection.judge.is_open(TLS) && offers_tls(&mut server)? => {
                client.write_all(b"S")?;
                return connection.pass_unread(&server);
            }
            TLS_REQUEST => has_declined_tls = !connection.judge.is_open(TLS),
            GSS_REQUEST => {}
            CANCEL_REQUEST => {
                if let Some(is_cancelled) = connection.shared.waiting.lock().get_mut(&opening[8..])
                {
                    *is_cancelled = true;
                }
                server.write_all(&opening)?;
                return connection.pass_unread(&server);
            }
            _ => break opening,
        }
        client.write_all(b"N")?;
    };
    server.write_all(&opening)?;
    let (login, tracker) = (Login::read(&opening), Tracker::default());
    let requests = |pipe: &mut Pipe| Requests::new(connection, &login, &tracker, pipe).serve();
    let replies = |pipe: &mut Pipe| {
        let on_failed_login = |error: &[u8]| {
            if has_declined_tls && error.contains_str("pg_hba.conf") {
                report_if_tls_is_offered(connection, Socket::connect(connection.upstream)?)?;
            }
            Ok(())
        };
        let end = pass_replies(pipe, &tracker, on_failed_login);
        tracker.close();
        end
    };
    both_ways((&client, &server), false, requests, replies)
}

/// Where the server has no TLS, the connection would have failed without the guard too.
fn report_if_tls_is_offered(connection: &Connection, mut server: Socket) -> io::Result<()> {
    if offers_tls(&mut server)? {
        connection.judge.report_closed(TLS);
    }
    Ok(())
}

/// If it does, it expects a handshake next.
fn offers_tls(server: &mut Socket) -> io::Result<bool> {
    let mut answer = [0];
    server.write_all(&[8u32.to_be_bytes(), TLS_REQUEST.to_be_bytes()].concat())?;
    server.read_exact(&mut answer).map(|()| answer == *b"S")
}

fn pass_replies(
    pipe: &mut Pipe<impl Read, impl Write>,
    tracker: &Tracker,
    on_failed_login: impl Fn(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        let header = Header::read(pipe)?;
        // Rows and the data of a COPY can be of any size, so they are never held.
        if matches!(header.kind, b'D' | b'd') && !tracker.is_probe_next() {
            pipe.to.write_all(&header.bytes())?;
            pipe.pass(header.length)?;
            continue;
        }
        let mut message = header.bytes().to_vec();
        pipe.read_onto(&mut message, header.length)?;
        match tracker.receive(&message) {
            Fate::Pass => pipe.to.write_all(&message)?,
            Fate::FailsLogin => {
                on_failed_login(&message)?;
                pipe.to.write_all(&message)?;
            }
            Fate::Replace(error) => pipe.to.write_all(&error)?,
            Fate::Keep => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::awaited::Origin;
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn postgres_replies_to_a_client_come_through_unchanged(
            requests in "[PBDECSQFHdcf]{0,12}",
            replies in prop::collection::vec(("[123CDEGINSTZKdnst]", any::<Vec<u8>>()), 0..16),
            noise: Vec<u8>,
        ) {
            let tracker = Tracker::default();
            for kind in requests.bytes() {
                tracker.expect(kind, Origin::Client);
            }
            let message = |(kind, body): &(String, Vec<u8>)| [&Header { kind: kind.as_bytes()[0], length: body.len() }.bytes()[..], body].concat();
            let sent: Vec<u8> = replies.iter().flat_map(message).collect();
            let with_noise = [sent.clone(), noise].concat();
            let mut pipe = Pipe::new(&with_noise[..], Vec::new());
            prop_assert!(pass_replies(&mut pipe, &tracker, |_| Ok(())).is_err());
            pipe.to.flush().unwrap();
            prop_assert!(pipe.to.get_ref().starts_with(&sent) && with_noise.starts_with(pipe.to.get_ref()));
            if let Ok(opening) = read_opening(&mut &with_noise[sent.len()..]) {
                Login::read(&opening);
            }
        }
    }
}
