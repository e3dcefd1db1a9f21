//! A job's own certificate authority, certificate and key.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// The name in every job's certificate. Peers are told apart by their authority, not by name.
pub const PEER_NAME: &str = "launcher";

/// What makes a process part of one job. The authority's key is thrown away, so no more can be issued.
#[derive(Clone)]
pub struct Credentials {
    authority: Vec<u8>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Credentials {
    pub const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

    pub fn generate() -> Result<Self, rcgen::Error> {
        // The library's default curve, P-384, makes each handshake several times as costly.
        let new_key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.distinguished_name.push(DnType::CommonName, "launcher job authority");
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
        let key = new_key()?;
        let certificate = CertificateParams::new([PEER_NAME.to_owned()])?.signed_by(&key, &authority)?;
        Ok(Self {
            authority: authority.pem().into(),
            certificate: certificate.pem().into(),
            key: key.serialize_pem().into(),
        })
    }

    /// `read` is given each of [`FILES`](Self::FILES).
    pub fn from_files<E>(read: impl FnMut(&str) -> Result<Vec<u8>, E>) -> Result<Self, E> {
        let [authority, certificate, key] = Self::FILES.map(read);
        Ok(Self { authority: authority?, certificate: certificate?, key: key? })
    }

    pub fn files(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        Self::FILES.into_iter().zip([&self.authority, &self.certificate, &self.key].map(Vec::as_slice))
    }

    /// This and the next two are in PEM, for another engine's processes, which belong to the job too.
    pub fn authority(&self) -> &[u8] {
        &self.authority
    }

    pub fn certificate(&self) -> &[u8] {
        &self.certificate
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn read(folder: &Path) -> io::Result<Self> {
        Self::from_files(|name| fs::read(folder.join(name)))
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).mode(0o600);
        for (name, content) in self.files() {
            options.open(folder.join(name))?.write_all(content)?;
        }
        Ok(())
    }

    pub(crate) fn server_tls(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(self.identity())
            .client_ca_root(Certificate::from_pem(&self.authority))
    }

    pub(crate) fn client_tls(&self) -> ClientTlsConfig {
        let authority = Certificate::from_pem(&self.authority);
        ClientTlsConfig::new().domain_name(PEER_NAME).ca_certificate(authority).identity(self.identity())
    }

    fn identity(&self) -> Identity {
        Identity::from_pem(&self.certificate, &self.key)
    }
}
