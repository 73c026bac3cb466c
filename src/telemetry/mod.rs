//! Logs for the `electd` command. A program that embeds a node brings its own subscriber.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt, registry};

use crate::config::{Log, LogFormat};

pub(crate) fn init(log: Log) {
    let lines = fmt::layer().with_target(false).with_writer(io::stderr);
    let lines = match log.format {
        LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // At lower levels the libraries would print headers, and with them the token.
    let filter = Targets::new()
        .with_default(log.level.min(LevelFilter::WARN))
        .with_target(env!("CARGO_CRATE_NAME"), log.level);
    registry().with(lines.with_filter(filter)).init();
}
