//! Finds where the server's response to a command ends.

use std::io;

use mysql_common::constants::{Command, StatusFlags};
use mysql_common::io::ParseBuf;

use super::packets::Head;
use crate::pipe::malformed;

pub const OK: u8 = 0;
pub const ERROR: u8 = 0xff;
const END: u8 = 0xfe;
const SEND_FILE: u8 = 0xfb;

/// Gives the packets of a response in turn.
pub trait Source {
    /// `is_row` says that it is a row, unless it ends the rows.
    fn next(&mut self, is_row: bool) -> io::Result<Head>;
    /// Passes on the file that the server has asked for.
    fn upload(&mut self) -> io::Result<()>;
}

#[derive(Clone, Copy)]
pub struct Responses {
    /// With CLIENT_DEPRECATE_EOF no mark follows the columns, and an OK ends the rows.
    pub omits_marks: bool,
    /// The server said this last.
    pub status: StatusFlags,
}

impl Responses {
    /// Reads the whole response to a command. Returns the id of the statement, if one has been prepared.
    pub fn follow(&mut self, command: u8, source: &mut impl Source) -> io::Result<Option<u32>> {
        let is = |known: &[Command]| known.iter().any(|known| *known as u8 == command);
        if is(&[Command::COM_STMT_PREPARE]) {
            return self.follow_prepared(source);
        } else if is(&[
            Command::COM_STMT_FETCH,
            Command::COM_FIELD_LIST,
            Command::COM_BINLOG_DUMP,
            Command::COM_BINLOG_DUMP_GTID,
        ]) {
            self.follow_rows(source)?;
        } else if is(&[Command::COM_STATISTICS]) {
            source.next(false)?;
        } else if !is(&[
            Command::COM_STMT_CLOSE,
            Command::COM_STMT_SEND_LONG_DATA,
            Command::COM_QUIT,
        ]) {
            while self.follow_result(source)?
                && self.status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS)
            {}
        }
        Ok(None)
    }

    /// Returns false after an error.
    fn follow_result(&mut self, source: &mut impl Source) -> io::Result<bool> {
        let mut head = source.next(false)?;
        while head.bytes.first() == Some(&SEND_FILE) {
            source.upload()?;
            head = source.next(false)?;
        }
        match head.bytes.first() {
            Some(&ERROR) => return Ok(false),
            Some(&(OK | END)) => return self.read_status(&head).map(|()| true),
            _ => {}
        }
        let columns = ParseBuf(&head.bytes)
            .checked_eat_lenenc_int()
            .ok_or_else(|| malformed("a result has no columns"))?;
        if let Some(mark) = self.follow_columns(columns, source)? {
            self.read_status(&mark)?;
            // A cursor's rows are fetched later.
            if self.status.contains(StatusFlags::SERVER_STATUS_CURSOR_EXISTS) {
                return Ok(true);
            }
        }
        self.follow_rows(source)
    }

    /// Returns the mark after them.
    fn follow_columns(&self, count: u64, source: &mut impl Source) -> io::Result<Option<Head>> {
        for _ in 0..count {
            source.next(false)?;
        }
        (count > 0 && !self.omits_marks).then(|| source.next(false)).transpose()
    }

    fn follow_rows(&mut self, source: &mut impl Source) -> io::Result<bool> {
        loop {
            let head = source.next(true)?;
            match head.bytes.first() {
                Some(&ERROR) => return Ok(false),
                // A row begins with the same byte only if its first value fills several packets.
                Some(&END) if !head.is_long => return self.read_status(&head).map(|()| true),
                _ => {}
            }
        }
    }

    fn follow_prepared(&self, source: &mut impl Source) -> io::Result<Option<u32>> {
        let head = source.next(false)?;
        let Some(mut fields) =
            head.bytes.strip_prefix(&[OK]).filter(|fields| fields.len() >= 8).map(ParseBuf)
        else {
            return Ok(None);
        };
        let (id, columns, parameters) =
            (fields.eat_u32_le(), fields.eat_u16_le(), fields.eat_u16_le());
        self.follow_columns(parameters.into(), source)?;
        self.follow_columns(columns.into(), source)?;
        Ok(Some(id))
    }

    pub fn read_status(&mut self, head: &Head) -> io::Result<()> {
        let mut fields = ParseBuf(&head.bytes);
        let mut status = || {
            if fields.checked_eat_u8()? == END && !self.omits_marks {
                fields.checked_eat_u16_le()?;
            } else {
                fields.checked_eat_lenenc_int()?;
                fields.checked_eat_lenenc_int()?;
            }
            fields.checked_eat_u16_le()
        };
        self.status = StatusFlags::from_bits_retain(
            status().ok_or_else(|| malformed("a status is missing"))?,
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::packets::{pass, write_whole};
    use super::*;
    use crate::pipe::Pipe;

    impl Source for Pipe<&[u8], Vec<u8>> {
        fn next(&mut self, _: bool) -> io::Result<Head> {
            pass(self)
        }

        fn upload(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_mysql_response_ends_after_its_last_result_whatever_the_rows_hold(
            results in prop::collection::vec((1..5u8, prop::collection::vec((0..=0xfdu8, any::<Vec<u8>>()), 0..4)), 1..4),
            omits_marks: bool,
            command: u8,
            noise: Vec<u8>,
        ) {
            let mut sent = Vec::new();
            for (index, (columns, rows)) in results.iter().enumerate() {
                let more = if index + 1 < results.len() { 8 } else { 0 };
                let mut packets = vec![vec![*columns]];
                packets.extend((0..*columns).map(|_| b"\x03def".to_vec()));
                packets.extend((!omits_marks).then(|| vec![END, 0, 0, more, 0]));
                packets.extend(rows.iter().map(|(first, rest)| [&[*first], &rest[..]].concat()));
                packets.push(vec![END, 0, 0, more, 0, 0, 0]);
                for packet in packets {
                    write_whole(&mut sent, &packet, 1).unwrap();
                }
            }
            let with_noise = [sent.clone(), noise].concat();
            let (mut pipe, mut responses) = (Pipe::new(&with_noise[..], Vec::new()), Responses { omits_marks, status: StatusFlags::empty() });
            responses.follow(Command::COM_QUERY as u8, &mut pipe).unwrap();
            prop_assert_eq!([pipe.to.get_ref(), pipe.to.buffer()].concat(), sent.clone());
            for mut rest in [Pipe::new(&sent[..], Vec::new()), pipe] {
                let _ = responses.follow(command, &mut rest);
                prop_assert!(with_noise.starts_with(&[rest.to.get_ref(), rest.to.buffer()].concat()));
            }
        }
    }
}
