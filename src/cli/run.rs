//! `electd run`: one node and its program, until either ends.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Resource, Signal, getrlimit};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use super::serve::raise_open_files;
use super::settings::Settings;
use crate::app::{Program, adopt_orphans};
use crate::config::find_program;
use crate::{Config, ConfigError, Node, telemetry};

const PASSED_ON: [Signal; 5] = [
    Signal::HUP,
    Signal::QUIT,
    Signal::USR1,
    Signal::USR2,
    Signal::WINCH,
];

#[derive(Debug, clap::Args)]
pub(crate) struct Run {
    /// The program and its arguments. No shell reads them
    #[arg(last = true, required = true, value_name = "CMD")]
    words: Vec<OsString>,
    #[command(flatten)]
    settings: Settings,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let config = self.settings.load()?;
        find_program(&self.words[0]).map_err(|why| ConfigError::new(format!("CMD: {why}")))?;
        if config.app.has_hooks() {
            let why =
                "app: hooks are for `electd serve`; `electd run` starts and stops CMD instead";
            return Err(ConfigError::new(why.into()).into());
        }
        let _telemetry = telemetry::init(&config)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        runtime
            .block_on(supervise(config, self.words))
            .map(ExitCode::from)
    }
}

async fn supervise(config: Config, words: Vec<OsString>) -> Result<u8> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::spawn(adopt_orphans()?);
    let (ended, mut code) = oneshot::channel();
    let program = Program {
        words,
        open_files: getrlimit(Resource::Nofile),
        signals: catch_signals()?,
        ended,
    };
    raise_open_files()?;
    let node = Node::start_running(config, program)?;
    let early = tokio::select! {
        _ = terminate.recv() => None,
        _ = interrupt.recv() => None,
        code = &mut code => Some(code.unwrap_or(1)),
    };
    node.shutdown().await;
    // No code means that the program's processes would not die.
    Ok(early.or_else(|| code.try_recv().ok()).unwrap_or(1))
}

fn catch_signals() -> Result<mpsc::Receiver<Signal>> {
    let (sender, signals) = mpsc::channel(PASSED_ON.len());
    for passed in PASSED_ON {
        let (mut caught, sender) = (
            signal(SignalKind::from_raw(passed.as_raw()))?,
            sender.clone(),
        );
        tokio::spawn(async move {
            while caught.recv().await.is_some() && sender.send(passed).await.is_ok() {}
        });
    }
    Ok(signals)
}
