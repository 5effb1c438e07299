//! Who may use the console: a page that has traded a one-use link for a token.
//!
//! A cookie would go to every port on localhost, and so to an agent's own server. The page sends
//! its token in a header instead.

use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use blake3::Hash;
use parking_lot::Mutex;

use crate::unguessable;

/// A browser that the console has started must come within this time.
const OPENING: Duration = Duration::from_mins(1);

/// Secrets are kept as hashes, which compare in constant time.
pub struct Access {
    port: u16,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    codes: Vec<Hash>,
    tokens: Vec<Hash>,
    /// When a browser was started that is yet to come.
    opened: Option<Instant>,
}

impl Access {
    pub fn new(port: u16) -> Self {
        Self { port, state: Mutex::default() }
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Returns a link's path. A browser sends the part after `#` to no server.
    pub fn new_link(&self) -> String {
        let code = unguessable();
        self.state.lock().codes.push(blake3::hash(code.as_bytes()));
        format!("/#code={code}")
    }

    /// Any process can read a browser's command line, so that has no secret. Instead, the next
    /// visit that is typed or comes from a command line gets a link.
    pub fn expect_browser(&self) {
        self.state.lock().opened = Some(Instant::now());
    }

    pub fn link_for_browser(&self, headers: &HeaderMap) -> Option<String> {
        headers.get("sec-fetch-site").filter(|site| *site == "none")?;
        let opened = self.state.lock().opened.take()?;
        (opened.elapsed() < OPENING).then(|| self.new_link())
    }

    /// Uses a link's code up, and returns a token.
    pub fn trade(&self, code: &[u8]) -> Option<String> {
        let (mut state, code) = (self.state.lock(), blake3::hash(code));
        let index = state.codes.iter().position(|known| *known == code)?;
        state.codes.swap_remove(index);
        let token = unguessable();
        state.tokens.push(blake3::hash(token.as_bytes()));
        Some(token)
    }

    pub fn has_token(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(header::AUTHORIZATION);
        let token = given.and_then(|given| given.as_bytes().strip_prefix(b"Bearer "));
        token.is_some_and(|token| self.state.lock().tokens.contains(&blake3::hash(token)))
    }

    /// Whether the request is meant for this server, and does not come from another site's page.
    pub fn is_own(&self, headers: &HeaderMap) -> bool {
        let Some(host) = headers.get(header::HOST) else { return false };
        let origin = [b"http://", host.as_bytes()].concat();
        ["127.0.0.1", "localhost"].iter().any(|name| *host == format!("{name}:{}", self.port))
            && headers.get_all(header::ORIGIN).iter().all(|given| given.as_bytes() == origin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_link_gives_one_token() {
        let access = Access::new(7);
        let code = access.new_link().replace("/#code=", "");
        assert_eq!(access.trade(b""), None);
        let token = access.trade(code.as_bytes()).unwrap();
        assert_eq!(access.trade(code.as_bytes()), None);
        let has = |token: &str| {
            access.has_token(&headers(&[("authorization", &format!("Bearer {token}"))]))
        };
        assert_eq!([has(&token), has(&code), has("")], [true, false, false]);
    }

    #[test]
    fn only_the_first_typed_visit_after_an_opening_gets_a_link() {
        let access = Access::new(7);
        let visit = |site| access.link_for_browser(&headers(&[("sec-fetch-site", site)])).is_some();
        assert!(!visit("none"));
        access.expect_browser();
        assert_eq!([visit("same-site"), visit("none"), visit("none")], [false, true, false]);
    }

    #[test]
    fn other_hosts_and_origins_are_foreign() {
        let is_own = |pairs: &[(&'static str, &str)]| Access::new(7).is_own(&headers(pairs));
        assert!(is_own(&[("host", "localhost:7"), ("origin", "http://localhost:7")]));
        for host in ["rebound.example:7", "127.0.0.1:70", "127.0.0.1"] {
            assert!(!is_own(&[("host", host)]), "{host}");
        }
        for origin in ["http://127.0.0.1:3000", "null", "http://127.0.0.1:7.example"] {
            assert!(!is_own(&[("host", "127.0.0.1:7"), ("origin", origin)]), "{origin}");
        }
        assert!(!is_own(&[]));
    }
}
