//! Ends a client's TLS in the relay, and begins another to the server.
//!
//! MySQL's clients use TLS where they can without checking who they speak to, and its default login needs
//! that. The relay's certificate is its own and lasts as long as its process. Nothing is made to trust it.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, ServerConfig, ServerConnection,
    SignatureScheme,
};

use crate::Socket;

#[expect(
    deprecated,
    reason = "it lacks post-quantum ciphers, which traffic within one machine does not need"
)]
fn ciphers() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A socket, with or without TLS. Its copies are the same stream.
#[derive(Clone)]
pub struct Stream {
    pub socket: Socket,
    tls: Option<Rc<RefCell<rustls::Connection>>>,
}

impl Stream {
    pub fn plain(socket: &Socket) -> Self {
        Self { socket: socket.clone(), tls: None }
    }

    /// Answers a client's handshake.
    pub fn accept(socket: &Socket) -> io::Result<Self> {
        static CONFIG: LazyLock<Option<Arc<ServerConfig>>> = LazyLock::new(|| {
            let made = rcgen::generate_simple_self_signed(["guard-ebpf".to_owned()]).ok()?;
            let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
            let mut config = ServerConfig::builder_with_provider(ciphers())
                .with_safe_default_protocol_versions()
                .ok()?
                .with_no_client_auth()
                .with_single_cert(vec![made.cert.der().clone()], key.into())
                .ok()?;
            config.send_tls13_tickets = 0;
            Some(config.into())
        });
        let config = CONFIG.clone().ok_or(io::Error::other("the relay has no certificate"))?;
        Self::after_handshake(
            socket,
            ServerConnection::new(config).map_err(io::Error::other)?.into(),
        )
    }

    /// Makes the handshake with a server.
    pub fn connect(socket: &Socket) -> io::Result<Self> {
        let config = ClientConfig::builder_with_provider(ciphers())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        let config = config
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyServer))
            .with_no_client_auth();
        let tls = ClientConnection::new(config.into(), Ipv4Addr::LOCALHOST.into())
            .map_err(io::Error::other)?;
        Self::after_handshake(socket, tls.into())
    }

    fn after_handshake(socket: &Socket, mut tls: rustls::Connection) -> io::Result<Self> {
        while tls.is_handshaking() {
            tls.complete_io(&mut socket.clone())?;
        }
        Ok(Self { socket: socket.clone(), tls: Some(Rc::new(tls.into())) })
    }

    /// Whether there is something to read that the socket no longer shows.
    pub fn has_unread(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| !tls.borrow().wants_read())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.tls.as_ref().map(|tls| tls.borrow_mut()).as_deref_mut() {
            None => self.socket.read(buffer),
            Some(rustls::Connection::Client(tls)) => {
                rustls::Stream::new(tls, &mut self.socket).read(buffer)
            }
            Some(rustls::Connection::Server(tls)) => {
                rustls::Stream::new(tls, &mut self.socket).read(buffer)
            }
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(mut tls) = self.tls.as_ref().map(|tls| tls.borrow_mut()) else {
            return self.socket.write(bytes);
        };
        let taken = tls.writer().write(bytes)?;
        while tls.wants_write() {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The server is on this machine, and the client has just shown that it would take any.
#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ciphers().signature_verification_algorithms.supported_schemes()
    }
}
