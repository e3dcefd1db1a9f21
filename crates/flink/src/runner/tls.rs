//! Gives Flink the job's own credentials, so that its ports take no connection from outside the job.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use launcher_config::value::Pairs;
use launcher_rpc::Credentials;
use p12_keystore::{
    Certificate, EncryptionAlgorithm, KeyStore, KeyStoreEntry, MacAlgorithm, PrivateKey, PrivateKeyChain,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use crate::config::flag;
use crate::job::RestAccess;

const STORE: &str = "launcher-keys.p12";
/// Java insists on a password. The file's permissions are what protects the key.
const PASSWORD: &str = "launcher";
/// Flink's default suites are all for RSA keys, and a job's key is on an elliptic curve.
const OWN_SUITE: &str = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
const RSA_SUITE: &str = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256";

/// Returns the flag that the JVM needs for what [`configure`] has set up.
///
/// From Flink 2.3 on, TaskManagers would look for each other's host names in the certificate. A job's peers are
/// known by their authority instead, since the certificate is older than their addresses.
pub fn java_flag(config: &Pairs) -> Option<&'static str> {
    let uses_job_s_keys =
        config.get("security.ssl.internal.keystore").is_some_and(|store| store.ends_with(STORE));
    uses_job_s_keys.then_some(
        "-Dorg.apache.flink.shaded.netty4.io.netty.handler.ssl.defaultEndpointVerificationAlgorithm=NONE",
    )
}

/// Sets up each kind of connection that the user has neither turned off nor given keys of their own.
pub fn configure(
    config: &mut Pairs,
    rest: RestAccess,
    credentials: &Credentials,
    folder: &Path,
) -> io::Result<()> {
    let has_own_keys = ["security.ssl.internal.keystore", "security.ssl.keystore"]
        .iter()
        .any(|key| config.contains_key(*key));
    let protects_internal = match flag(config, "security.ssl.internal.enabled") {
        Some(is_enabled) => is_enabled && !has_own_keys,
        None => !(has_own_keys && flag(config, "security.ssl.enabled") == Some(true)),
    };
    config.insert("security.ssl.rest.enabled".to_owned(), (rest != RestAccess::Plain).to_string());
    if !protects_internal && rest != RestAccess::Private {
        return Ok(());
    }

    let store = folder.join(STORE);
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&store)?
        .write_all(&key_store(credentials)?)?;
    if protects_internal {
        use_store(config, "internal", &store);
    }
    if rest == RestAccess::Private {
        use_store(config, "rest", &store);
        config.insert("security.ssl.rest.authentication-enabled".to_owned(), true.to_string());
    }
    let others = config.get("security.ssl.algorithms").map_or(RSA_SUITE, String::as_str);
    config.insert("security.ssl.algorithms".to_owned(), format!("{OWN_SUITE},{others}"));
    Ok(())
}

/// `kind` is `internal` or `rest`.
fn use_store(config: &mut Pairs, kind: &str, store: &Path) {
    let prefix = format!("security.ssl.{kind}.");
    config.shift_remove(&format!("{prefix}cert.fingerprint"));
    let store = store.display().to_string();
    let settings = [
        ("enabled", "true"),
        ("keystore", &store),
        ("truststore", &store),
        ("keystore-type", "PKCS12"),
        ("truststore-type", "PKCS12"),
        ("key-password", PASSWORD),
        ("keystore-password", PASSWORD),
        ("truststore-password", PASSWORD),
    ];
    config.extend(settings.map(|(name, value)| (format!("{prefix}{name}"), value.to_owned())));
}

/// Returns one store with both the job's key and its authority.
fn key_store(credentials: &Credentials) -> io::Result<Vec<u8>> {
    let certificate = |pem| {
        let der = CertificateDer::from_pem_slice(pem).map_err(io::Error::other)?;
        Certificate::from_der(&der).map_err(io::Error::other)
    };
    let key = PrivatePkcs8KeyDer::from_pem_slice(credentials.key()).map_err(io::Error::other)?;
    let key = PrivateKey::from_der(key.secret_pkcs8_der()).map_err(io::Error::other)?;
    let chain = PrivateKeyChain::new("job", key, [certificate(credentials.certificate())?]);

    let mut store = KeyStore::new();
    store.add_entry("job", KeyStoreEntry::PrivateKeyChain(chain));
    store.add_entry("authority", KeyStoreEntry::Certificate(certificate(credentials.authority())?));
    // Early builds of Java 8 read only these algorithms.
    let writer =
        store.writer(PASSWORD).encryption_algorithm(EncryptionAlgorithm::PbeWithShaAnd3KeyTripleDesCbc);
    writer
        .mac_algorithm(MacAlgorithm::HmacSha1)
        .encryption_iterations(1)
        .mac_iterations(1)
        .write()
        .map_err(io::Error::other)
}
