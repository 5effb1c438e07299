//! Lines of JSON on a socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// Either end of a connection.
pub struct Wire(BufReader<UnixStream>);

impl Wire {
    /// Takes a connected socket.
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    /// The socket.
    pub fn stream(&self) -> &UnixStream {
        self.0.get_ref()
    }

    /// Writes one message.
    pub fn send(&self, message: &impl Serialize) -> Result<(), Error> {
        let mut line = serde_json::to_vec(message).map_err(Error::Unwritable)?;
        line.push(b'\n');
        self.stream().write_all(&line).map_err(Error::Socket)
    }

    /// Reads one message, or `None` once the other end has closed.
    pub fn receive<T: DeserializeOwned>(&mut self, most_bytes: u64) -> Result<Option<T>, Error> {
        parse_line(&mut self.0, most_bytes)
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream().as_fd()
    }
}

fn parse_line<T: DeserializeOwned>(
    input: &mut impl BufRead,
    most_bytes: u64,
) -> Result<Option<T>, Error> {
    let mut line = Vec::new();
    match input.take(most_bytes).read_until(b'\n', &mut line).map_err(Error::Socket)? {
        0 => Ok(None),
        length if length as u64 >= most_bytes => Err(Error::TooLong(most_bytes)),
        _ => serde_json::from_slice(&line).map(Some).map_err(Error::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Request;

    const SAMPLES: &[&str] = &[
        r#"{"Answer":{"question":7,"answer":{"Rejected":{"message":"use a branch instead"}}}}"#,
        r#"{"End":{"session":"5f0c21d7","status":-3}}"#,
        r#"{"Enter":{"session":"5f0c21d7"}}"#,
        r#""Refusals""#,
    ];
    const NOISE: &str = r#"([\[\]{}",:\\\n\x00é0-9a-]|null|1e999|\\ud800|"Status"){0,4}"#;

    #[test]
    fn an_endless_line_is_refused_at_the_limit() {
        let error =
            parse_line::<Request>(&mut BufReader::new(std::io::repeat(b' ')), 100).err().unwrap();
        assert!(error.to_string().contains("at most 100 bytes"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_damaged_request_is_refused_or_read_whole(
            sample in prop::sample::select(SAMPLES),
            edits in prop::collection::vec((any::<prop::sample::Index>(), 0..6usize, NOISE), 0..4),
        ) {
            let mut line = sample.as_bytes().to_vec();
            prop_assert!(parse_line::<Request>(&mut &line[..], 1000).is_ok(), "{}", sample);
            for (at, cut, noise) in edits {
                let at = at.index(line.len() + 1);
                line.splice(at..line.len().min(at + cut), noise.bytes());
            }
            if let Ok(Some(request)) = parse_line::<Request>(&mut &line[..], 1000) {
                let again = serde_json::to_vec(&request).unwrap();
                let reread: Request = parse_line(&mut &again[..], 1000).unwrap().unwrap();
                prop_assert_eq!(serde_json::to_vec(&reread).unwrap(), again);
            }
        }
    }
}
