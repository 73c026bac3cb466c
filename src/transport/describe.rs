//! Turns a chain of network errors into a few words that an operator can act on.

use std::error::Error;
use std::io::{self, ErrorKind};

use rustls::{AlertDescription, CertificateError, InvalidMessage};

use crate::text::plain;

/// The most of another program's words to repeat.
const MAX_CHARS: usize = 300;

pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let chain: Vec<_> = std::iter::successors(Some(error), |error| cause_of(*error)).collect();
    let known = chain.iter().rev().find_map(|error| recognise(*error));
    let words = known.unwrap_or_else(|| {
        let root = chain[chain.len() - 1];
        let status = root.downcast_ref::<tonic::Status>();
        status.map_or_else(|| root.to_string(), |status| status.message().to_owned())
    });
    plain(&words.chars().take(MAX_CHARS).collect::<String>())
}

/// `io::Error::source` skips the error that it wraps, and `h2::Error` gives no source.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    if let Some(io) = error.downcast_ref::<io::Error>() {
        return io.get_ref().map(|inner| inner as _);
    }
    let h2_io = error.downcast_ref().and_then(h2::Error::get_io);
    h2_io.map(|io| io as _).or_else(|| error.source())
}

fn recognise(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(tls) = error.downcast_ref() {
        return Some(describe_tls(tls));
    }
    let text = error.to_string();
    // `h2` keeps only the text of a TLS error that arrives after the handshake.
    if let Some(alert) = text.strip_prefix("received fatal alert: ") {
        return Some(describe_alert(alert));
    }
    let h2_reason = error.downcast_ref().and_then(h2::Error::reason);
    let words = match error.downcast_ref().map(io::Error::kind) {
        // A TLS alert, read as an HTTP/2 frame, has an impossible length.
        _ if h2_reason == Some(h2::Reason::FRAME_SIZE_ERROR) => {
            "plaintext met TLS: the other side expects TLS, or is not a gRPC port"
        }
        _ if text.contains("failed to lookup address") => "name not found",
        Some(ErrorKind::ConnectionRefused) => "connection refused",
        Some(ErrorKind::ConnectionReset) => "connection reset",
        Some(ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof) => "connection closed",
        Some(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable) => "no route to host",
        Some(ErrorKind::TimedOut) => "timed out",
        _ => return None,
    };
    Some(words.to_owned())
}

fn describe_tls(error: &rustls::Error) -> String {
    use CertificateError as Bad;
    let words = match error {
        rustls::Error::InvalidCertificate(bad) => match bad {
            Bad::Expired | Bad::ExpiredContext { .. } => "its certificate has expired",
            Bad::NotValidYet | Bad::NotValidYetContext { .. } => "its certificate is not valid yet",
            Bad::UnknownIssuer | Bad::BadSignature => "its certificate is from an unknown CA",
            Bad::NotValidForName | Bad::NotValidForNameContext { .. } => {
                return format!("TLS: its certificate has the wrong name: {bad}");
            }
            _ => return format!("TLS: its certificate is not valid: {bad}"),
        },
        rustls::Error::NoCertificatesPresented => "it showed no client certificate",
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            return "plaintext met TLS: the other side does not speak TLS".to_owned();
        }
        rustls::Error::AlertReceived(alert) => return describe_alert(&format!("{alert:?}")),
        _ => return format!("TLS: {error}"),
    };
    format!("TLS: {words}")
}

fn describe_alert(alert: &str) -> String {
    let is = |known: AlertDescription| alert == format!("{known:?}");
    let words = if is(AlertDescription::CertificateExpired) {
        "it says that our certificate has expired"
    } else if is(AlertDescription::UnknownCA) || is(AlertDescription::DecryptError) {
        "it says that our certificate is from an unknown CA"
    } else if is(AlertDescription::CertificateRequired) {
        "it requires a client certificate"
    } else {
        return format!("TLS: it refused the handshake ({alert})");
    };
    format!("TLS: {words}")
}
