//! The certificate authority that signs every server and client certificate of a test run.

use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// A name in every serving certificate that never resolves, so only a proxy can reach it.
pub const UNRESOLVABLE_HOST: &str = "cluster.invalid";

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "test authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, new_key()).expect("sign the authority")
});

/// Both in PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

pub fn ca_pem() -> String {
    AUTHORITY.pem()
}

pub fn new_key() -> KeyPair {
    KeyPair::generate().expect("generate a key")
}

pub fn server_identity() -> Identity {
    let hosts = ["127.0.0.1", "localhost", UNRESOLVABLE_HOST].map(String::from);
    sign(CertificateParams::new(hosts).expect("valid host names"))
}

pub fn client_identity(user: &str, group: &str) -> Identity {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, user);
    params.distinguished_name.push(DnType::OrganizationName, group);
    sign(params)
}

fn sign(params: CertificateParams) -> Identity {
    let key = new_key();
    let certificate = params.signed_by(&key, &AUTHORITY).expect("sign a certificate");
    Identity { certificate: certificate.pem(), key: key.serialize_pem() }
}

pub fn client_config() -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(AUTHORITY.der().clone()).expect("trust the authority");
    let builder = ClientConfig::builder_with_provider(ring()).with_safe_default_protocol_versions();
    builder.expect("TLS versions").with_root_certificates(roots).with_no_client_auth()
}

/// A server's certificate that is its own authority, as `openssl req -x509` makes them.
pub fn self_signed(valid_until_year: i32) -> Identity {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).expect("a valid host name");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(valid_until_year, 1, 1);
    let key = new_key();
    Identity {
        certificate: params.self_signed(&key).expect("sign a certificate").pem(),
        key: key.serialize_pem(),
    }
}

pub fn server_config(identity: &Identity) -> Arc<ServerConfig> {
    let certificate =
        CertificateDer::from_pem_slice(identity.certificate.as_bytes()).expect("a PEM certificate");
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("a PEM key");
    let builder = ServerConfig::builder_with_provider(ring()).with_safe_default_protocol_versions();
    let builder = builder.expect("TLS versions").with_no_client_auth();
    let mut config = builder.with_single_cert(vec![certificate], key).expect("a matching key");
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Arc::new(config)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
fn ring() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
