//! A client's end of the control socket.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use guard_sys::process::is_ready;
use guard_sys::state;
use guard_sys::text::say;
use rustix::event::PollFlags;

use crate::peer::Challenge;
use crate::{Error, Reply, Request, SOCKET, Wire, event};

/// How long a client waits for a controller that may be restarting. A hook has 15 s in all.
const RESTART_WAIT: Duration = Duration::from_secs(12);
const PAUSE: Duration = Duration::from_millis(100);

/// A connection to the controller, which is good for one request.
pub struct Client(Wire);

impl Client {
    /// As `find`, for a caller that cannot do without a controller.
    pub fn connect() -> Result<Self, Error> {
        Self::find().ok_or(Error::NotRunning)
    }

    /// Connects, if a controller listens. Inside a session it waits for one that is restarting.
    pub fn find() -> Option<Self> {
        Self::find_now().or_else(|| state::inside_session().then(Self::find_after_restart)?)
    }

    /// Connects, and while a cgroup is guarded gives its controller time to come back.
    pub(crate) fn find_after_restart() -> Option<Self> {
        let deadline = Instant::now() + RESTART_WAIT;
        while Instant::now() < deadline && !state::guarded_cgroup_ids().is_empty() {
            std::thread::sleep(PAUSE);
            if let Some(client) = Self::find_now() {
                return Some(client);
            }
        }
        None
    }

    fn find_now() -> Option<Self> {
        let mut stream = UnixStream::connect(SOCKET).ok()?;
        let mut challenge = Challenge::default();
        stream.read_exact(&mut challenge).ok()?;
        stream.write_all(&challenge).ok()?;
        Some(Self(Wire::new(stream)))
    }

    /// Sends the request, and prints the notices that come before its reply. `Failed` becomes an error.
    pub fn call(&mut self, request: &Request) -> Result<Reply, Error> {
        match self.0.send(request) {
            // A refusal of the request can be read even if the controller did not take all of it.
            Ok(()) | Err(Error::Socket(_)) => {}
            Err(error) => return Err(error),
        }
        loop {
            match self.next_reply().ok_or(Error::Gone)? {
                Reply::Notice(text) => say(&text),
                Reply::Event { .. } => {}
                Reply::Failed(why) => return Err(Error::Refused(why)),
                reply => return Ok(reply),
            }
        }
    }

    /// As `call`, for a request with one reply that can take long. It gives up once that `is_needless`.
    pub fn call_unless(
        &mut self,
        request: &Request,
        is_needless: &dyn Fn() -> bool,
    ) -> Result<Option<Reply>, Error> {
        self.0.send(request)?;
        while !is_ready(self.0.as_fd(), PollFlags::IN, PAUSE) {
            if is_needless() {
                return Ok(None);
            }
        }
        self.next_reply().ok_or(Error::Gone).map(Some)
    }

    /// Returns `None` when the connection has ended. What this release cannot read, such as a new
    /// kind of event, is passed over.
    pub fn next_reply(&mut self) -> Option<Reply> {
        loop {
            match self.0.receive(u64::MAX) {
                Ok(Some(Reply::Event { version, .. })) if version != event::VERSION => {}
                Err(Error::Malformed(_)) => {}
                outcome => return outcome.ok().flatten(),
            }
        }
    }

    /// A controller that has no more work closes the connection only when it has unloaded.
    pub fn await_close(mut self) {
        while self.next_reply().is_some() {}
    }
}
