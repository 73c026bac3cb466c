//! Full-speed load from `h2load`, on 16 connections with one request in flight on each.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// A gRPC message with no fields set.
const EMPTY_MESSAGE: [u8; 5] = [0; 5];

/// Requests per second. A path with a dot in it is a gRPC method; any other is for HTTP/1.1.
pub async fn rate(address: SocketAddr, path: &str, span: Duration) -> Result<f64> {
    let body = tempfile::NamedTempFile::new()?;
    std::fs::write(&body, EMPTY_MESSAGE)?;
    let mut command = Command::new("h2load");
    command.args(["-c", "16", "-D", &span.as_secs().to_string()]);
    if path.contains('.') {
        command.args(["-H", "content-type: application/grpc", "-H", "te: trailers"]);
        command.arg("-d").arg(body.path());
    } else {
        command.arg("--h1");
    }
    let output = command
        .arg(format!("http://{address}{path}"))
        .kill_on_drop(true)
        .output();
    let text = String::from_utf8(output.await.context("cannot run h2load")?.stdout)?;
    let words: Vec<&str> = text
        .split([' ', ',', '\n', '(', ')'])
        .filter(|w| !w.is_empty())
        .collect();
    let before = |word: &str| -> Result<f64> {
        let pair = words.windows(2).find(|pair| pair[1] == word);
        Ok(pair.with_context(|| format!("h2load said: {text}"))?[0].parse()?)
    };
    // A gRPC error has status 200, but no body.
    let answered = before("data")? > before("succeeded")? * EMPTY_MESSAGE.len() as f64;
    ensure!(answered && before("failed")? == 0.0, "h2load said: {text}");
    before("req/s")
}
