//! Values read from files, which follow changes to those files.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result};
use tokio::sync::watch;

use crate::warnings::Warnings;

/// Contents are compared, since Kubernetes swaps a symlink further up and touches no file.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The last good value.
pub(crate) struct Reloading<T>(watch::Receiver<Arc<T>>);

impl<T> Clone for Reloading<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Reloading<T> {
    pub fn get(&self) -> Arc<T> {
        Arc::clone(&self.0.borrow())
    }
}

pub(crate) struct Reloader {
    warnings: Warnings,
    checks: Vec<Box<dyn FnMut() + Send>>,
}

impl Reloader {
    pub fn new(warnings: Warnings) -> Self {
        Self {
            warnings,
            checks: Vec::new(),
        }
    }

    /// Reads `paths` now, and again later. `parse` gets their contents in the same order.
    pub fn load<T: Send + Sync + 'static>(
        &mut self,
        setting: &'static str,
        paths: Vec<PathBuf>,
        parse: impl Fn(&[Vec<u8>]) -> Result<T> + Send + 'static,
    ) -> Result<Reloading<T>> {
        let mut in_use = read_all(&paths).context(setting)?;
        let (value, reloading) = watch::channel(Arc::new(parse(&in_use).context(setting)?));
        let mut reload = move || -> Result<()> {
            let contents = read_all(&paths)?;
            if contents != in_use {
                value.send_replace(Arc::new(parse(&contents)?));
                in_use = contents;
                tracing::info!("{setting}: reloaded");
            }
            Ok(())
        };
        let warnings = self.warnings.clone();
        self.checks.push(Box::new(move || {
            let fault = reload().err();
            let fault = fault.map(|error| format!("not reloaded, the old stays in use: {error:#}"));
            warnings.set(setting, fault);
        }));
        Ok(Reloading(reloading))
    }

    /// Checks the files on a thread of its own until the returned guard is dropped.
    pub fn spawn(mut self) -> io::Result<impl Send + Sync + 'static> {
        let (guard, dropped) = mpsc::channel::<()>();
        if !self.checks.is_empty() {
            let check_all = move || {
                while dropped.recv_timeout(CHECK_EVERY) == Err(RecvTimeoutError::Timeout) {
                    self.checks.iter_mut().for_each(|check| check());
                }
            };
            thread::Builder::new()
                .name("reload".into())
                .spawn(check_all)?;
        }
        Ok(guard)
    }
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
    let read = |path| fs::read(path).with_context(|| format!("cannot read {path:?}"));
    paths.iter().map(read).collect()
}
