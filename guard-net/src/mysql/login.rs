//! Passes the login on, and keeps both sides from agreeing on what the relay could not follow.

use std::io::{self, Write};

use bstr::ByteSlice;
use mysql_common::constants::{CapabilityFlags, MariadbCapabilities, StatusFlags};

use super::packets::{Ends, Head, pass, read_one, write_whole};
use super::responses::{ERROR, OK, Responses};
use crate::pipe::malformed;
use crate::tls::Stream;
use crate::{Connection, Socket};

/// The id of the kind of server that is MySQL under TLS which the relay cannot end.
const TLS: &str = "mysql-tls";
const HIDDEN: CapabilityFlags = CapabilityFlags::CLIENT_COMPRESS
    .union(CapabilityFlags::CLIENT_ZSTD_COMPRESSION_ALGORITHM)
    .union(CapabilityFlags::CLIENT_OPTIONAL_RESULTSET_METADATA)
    .union(CapabilityFlags::CLIENT_QUERY_ATTRIBUTES)
    .union(CapabilityFlags::CLIENT_PROGRESS_OBSOLETE);
const HIDDEN_OF_MARIADB: MariadbCapabilities = MariadbCapabilities::MARIADB_CLIENT_PROGRESS
    .union(MariadbCapabilities::MARIADB_CLIENT_CACHE_METADATA)
    .union(MariadbCapabilities::MARIADB_CLIENT_BULK_UNIT_RESULTS);

/// Where the halves of the flags lie in a packet, and where MariaDB's begin.
struct Places([usize; 3]);

impl Places {
    const OF_ANSWER: Self = Self([0, 2, 28]);

    fn of_greeting(greeting: &[u8]) -> Self {
        let after_version = greeting.find_byte(0).unwrap_or(greeting.len()) + 1;
        Self([13, 18, 27].map(|offset| after_version + offset))
    }

    /// Clears the hidden flags, and returns the others.
    fn hide(self, packet: &mut [u8]) -> io::Result<CapabilityFlags> {
        let mut clear = |at: usize, hidden: u32| {
            let half = packet
                .get_mut(at..)
                .and_then(<[u8]>::first_chunk_mut)
                .ok_or_else(|| malformed("the login is of an old kind"))?;
            *half = (u16::from_le_bytes(*half) & !hidden as u16).to_le_bytes();
            io::Result::Ok(u32::from(u16::from_le_bytes(*half)))
        };
        let [low, high, of_mariadb] = self.0;
        clear(of_mariadb, HIDDEN_OF_MARIADB.bits())?;
        Ok(CapabilityFlags::from_bits_retain(
            clear(low, HIDDEN.bits())? | clear(high, HIDDEN.bits() >> 16)? << 16,
        ))
    }
}

fn send(to: &mut impl Write, (payload, number): &(Vec<u8>, u8)) -> io::Result<()> {
    let mut packet = Vec::new();
    write_whole(&mut packet, payload, *number)?;
    to.write_all(&packet)
}

/// Returns `None` if the connection is over.
pub fn log_in(
    connection: &Connection,
    server_socket: &Socket,
) -> io::Result<Option<(Ends, Responses)>> {
    let (mut client, mut server) =
        (Stream::plain(&connection.client), Stream::plain(server_socket));
    let mut greeting = read_one(&mut server)?;
    let offered = Places::of_greeting(&greeting.0).hide(&mut greeting.0)?;
    send(&mut client, &greeting)?;
    let mut answer = read_one(&mut client)?;
    let mut chosen = Places::OF_ANSWER.hide(&mut answer.0)?;
    let has_tls = chosen.contains(CapabilityFlags::CLIENT_SSL);
    if has_tls {
        send(&mut server, &answer)?;
        if connection.judge.is_open(TLS) {
            return connection.pass_unread(server_socket).map(|()| None);
        }
        // A client that checks the certificate leaves during the handshake, or right after it.
        let mut begin_tls = || {
            (server, client) =
                (Stream::connect(server_socket)?, Stream::accept(&connection.client)?);
            read_one(&mut client)
        };
        answer = begin_tls().inspect_err(|_| connection.judge.report_closed(TLS))?;
        chosen = Places::OF_ANSWER.hide(&mut answer.0)?;
    }
    send(&mut server, &answer)?;
    let (mut ends, omits_marks) = (
        Ends::new(client, server),
        (offered & chosen).contains(CapabilityFlags::CLIENT_DEPRECATE_EOF),
    );
    let (mut responses, verdict) =
        (Responses { omits_marks, status: StatusFlags::empty() }, pass_authentication(&mut ends)?);
    if verdict.bytes.first() != Some(&OK) {
        return Ok(None);
    }
    responses.read_status(&verdict)?;
    Ok(Some((ends, responses)))
}

/// Passes on whatever the plugins say to each other, and returns the server's verdict.
pub fn pass_authentication(ends: &mut Ends) -> io::Result<Head> {
    loop {
        // A command that a client sends ahead of the verdict begins a new sequence, and must wait.
        if ends.is_client_next()? && ends.requests.look_ahead()?.get(3) != Some(&0) {
            pass(&mut ends.requests)?;
            continue;
        }
        let head = ends.pass_reply()?;
        if matches!(head.bytes.first(), Some(&(OK | ERROR))) {
            return ends.replies.to.flush().map(|()| head);
        }
    }
}
