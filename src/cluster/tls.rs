//! TLS that accepts the same servers and client certificates as kubectl.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::Cluster;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

/// A client certificate with its key.
pub type Identity = Arc<CertifiedKey>;

#[expect(
    deprecated,
    reason = "ring has no post-quantum exchange, but every crate here can share it"
)]
fn provider() -> Arc<CryptoProvider> {
    crypto::ring::default_provider().into()
}

/// PEM text that a kubeconfig holds either in base64 or as a path.
pub fn pem(what: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>> {
    Ok(match (data, path) {
        (Some(data), _) => {
            let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
            Some(
                decoded
                    .ok()
                    .with_context(|| format!("{what}-data in the kubeconfig is not base64"))?,
            )
        }
        (None, Some(path)) => {
            let text = std::fs::File::open(path).map_err(Into::into).and_then(crate::yaml::read);
            Some(text.with_context(|| format!("cannot read the {what} {path}"))?.into())
        }
        (None, None) => None,
    })
}

pub fn identity(certificate: &[u8], key: &[u8]) -> Result<Identity> {
    let key = PrivateKeyDer::from_pem_slice(key)
        .ok()
        .context("the client key is not a PEM private key")?;
    let key = provider().key_provider.load_private_key(key).context("cannot use the client key")?;
    // rustls's own constructor parses the certificate, and refuses the X.509 v1 ones of MicroK8s.
    Ok(CertifiedKey::new(certificates("client certificate", certificate)?, key).into())
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => bail!("the {what} is not a PEM certificate"),
    }
}

/// Which servers to believe.
#[derive(Debug)]
pub struct Trust {
    /// None accepts any certificate.
    verifier: Option<Arc<dyn ServerCertVerifier>>,
    /// Go also accepts a server that presents one of the authorities as its own certificate.
    authorities: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub fn new(cluster: &Cluster) -> Result<Arc<Self>> {
        let what = "certificate-authority";
        let pem = pem(
            what,
            cluster.certificate_authority_data.as_deref(),
            cluster.certificate_authority.as_deref(),
        )?;
        let authorities = pem.map(|pem| certificates(what, &pem)).transpose()?.unwrap_or_default();
        let verifier: Option<Arc<dyn ServerCertVerifier>> = if cluster.insecure_skip_tls_verify
            == Some(true)
        {
            ensure!(
                authorities.is_empty(),
                "a certificate authority and insecure-skip-tls-verify exclude each other"
            );
            None
        } else if authorities.is_empty() {
            Some(Arc::new(rustls_platform_verifier::Verifier::new(provider())?))
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities.iter().cloned());
            Some(WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build()?)
        };
        Ok(Arc::new(Self {
            verifier,
            authorities,
            algorithms: provider().signature_verification_algorithms,
        }))
    }

    pub fn client_config(self: &Arc<Self>, identity: Option<Identity>) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports TLS 1.2 and 1.3")
            .dangerous()
            .with_custom_certificate_verifier(self.clone());
        match identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.verifier {
            None => Ok(ServerCertVerified::assertion()),
            Some(verifier) if self.authorities.contains(presented) => {
                // The verifier refuses an authority in this role, but only after it has checked the dates.
                use rustls::CertificateError::{ExpiredContext, NotValidYetContext};
                let verdict =
                    verifier.verify_server_cert(presented, intermediates, name, ocsp, now);
                if let Err(rustls::Error::InvalidCertificate(
                    ExpiredContext { .. } | NotValidYetContext { .. },
                )) = verdict
                {
                    return verdict;
                }
                rustls::client::verify_server_name(&presented.try_into()?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            Some(verifier) => {
                verifier.verify_server_cert(presented, intermediates, name, ocsp, now)
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// For other crates' HTTP clients, which ask rustls for the default.
pub fn install_default_provider() {
    CryptoProvider::clone(&provider()).install_default().ok();
}
