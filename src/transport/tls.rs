//! TLS settings from PEM files.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use x509_cert::der::Decode;

use super::{Reloader, Reloading};
use crate::config::TlsFiles;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// One certificate and key, ready to accept connections with and to make them.
pub(crate) struct Identity {
    pub server: Arc<ServerConfig>,
    /// Trusts the same authorities as `server` does.
    pub client: Arc<ClientConfig>,
    pub expires: SystemTime,
    /// When the first of the trusted authorities expires.
    pub ca_expires: Option<SystemTime>,
}

impl Identity {
    pub fn load(
        setting: &'static str,
        files: &TlsFiles,
        reloader: &mut Reloader,
    ) -> Result<Reloading<Self>> {
        let paths = [&files.cert_file, &files.key_file].into_iter();
        let paths = paths.chain(&files.ca_file).cloned().collect();
        let files = files.clone();
        reloader.load(setting, paths, move |pems| Self::parse(&files, pems))
    }

    fn parse(files: &TlsFiles, pems: &[Vec<u8>]) -> Result<Self> {
        let in_cert_file = || format!("{:?}", files.cert_file);
        let chain = certificates(&pems[0]).with_context(in_cert_file)?;
        let expires = expiry(&chain[0]).with_context(in_cert_file)?;
        let key = private_key(&pems[1]).with_context(|| format!("{:?}", files.key_file))?;
        let (roots, verifier) = match &files.ca_file {
            Some(path) => {
                let roots = Arc::new(roots(&pems[2]).with_context(|| format!("{path:?}"))?);
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), provider())
                        .build()?;
                (roots, verifier)
            }
            None => (
                Arc::new(RootCertStore::empty()),
                WebPkiClientVerifier::no_client_auth(),
            ),
        };
        let mut server = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain.clone(), key.clone_key())
            .with_context(|| {
                format!("{:?} is not the key of {}", files.key_file, in_cert_file())
            })?;
        server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // A resumed session skips the check of the certificate, which may have expired since.
        server.send_tls13_tickets = 0;
        server.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        let mut client = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        client.alpn_protocols = vec![b"h2".to_vec()];
        let authorities = pems.get(2).map(|pem| certificates(pem)).transpose()?;
        Ok(Self {
            server: Arc::new(server),
            client: Arc::new(client),
            expires,
            ca_expires: authorities.iter().flatten().flat_map(expiry).min(),
        })
    }
}

fn expiry(certificate: &CertificateDer<'_>) -> Result<SystemTime> {
    let parsed = x509_cert::Certificate::from_der(certificate).map_err(anyhow::Error::msg)?;
    Ok(SystemTime::UNIX_EPOCH + parsed.tbs_certificate.validity.not_after.to_unix_duration())
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// At least one.
pub(crate) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(without_bom(pem))
        .collect::<Result<_, _>>()
        .context("not a PEM file")?;
    ensure!(!found.is_empty(), "holds no PEM certificate");
    Ok(found)
}

pub(crate) fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>> {
    // The parser's own error may quote the file, so it is left out.
    let key = PrivateKeyDer::from_pem_slice(without_bom(pem)).ok();
    key.context("holds no unencrypted PEM private key")
}

pub(crate) fn roots(pem: &[u8]) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(pem)? {
        roots.add(certificate)?;
    }
    Ok(roots)
}

/// Whether `host`, a DNS name or an IP address, is among the certificate's names.
pub(crate) fn is_valid_for(certificate: &CertificateDer<'_>, host: &str) -> bool {
    let parsed = webpki::EndEntityCert::try_from(certificate).ok();
    (parsed.zip(ServerName::try_from(host).ok()))
        .is_some_and(|(parsed, name)| parsed.verify_is_valid_for_subject_name(&name).is_ok())
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix(BOM).unwrap_or(pem)
}
