//! One node: its files and its process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use electd::proto::Member;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use serde_json::Value;
use tempfile::TempDir;

use super::{wait_for, wait_until};

/// The binary under test, blind to the caller's settings. It dies with the thread that starts it.
pub fn electd() -> Command {
    wrapped(&[])
}

fn wrapped(wrapper: &[String]) -> Command {
    let binary = std::env::var_os("TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_electd").into());
    let mut words = wrapper.iter().map(OsString::from).chain([binary]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).stdin(Stdio::null());
    for (key, _) in std::env::vars_os() {
        let name = key.to_string_lossy();
        if name.starts_with("ELECTD_") || name.starts_with("OTEL_") {
            command.env_remove(&key);
        }
    }
    let die_with_parent = || {
        Ok(process::set_parent_process_death_signal(Some(
            Signal::KILL,
        ))?)
    };
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(die_with_parent) };
    command
}

/// A change to a field or a setting takes effect at the next start.
pub struct Node {
    pub id: u32,
    /// Its working directory, which holds `electd.toml` and `log`.
    pub dir: PathBuf,
    /// Holds the data directory in memory. On a busy machine a sync can outlast a lease.
    disk: TempDir,
    pub admin_address: SocketAddr,
    pub peer_address: SocketAddr,
    pub http_address: SocketAddr,
    /// The member list in its file.
    pub members: Vec<Member>,
    /// A command that executes its last arguments, such as `prlimit --nofile=64`.
    pub wrapper: Vec<String>,
    settings: BTreeMap<String, Value>,
    environment: BTreeMap<String, OsString>,
    arguments: Vec<String>,
    child: Option<Child>,
    frozen: bool,
}

impl Node {
    pub(super) fn new(id: u32, host: IpAddr, dir: PathBuf) -> Self {
        fs::create_dir(&dir).unwrap();
        let mut node = Self {
            id,
            dir,
            disk: TempDir::with_prefix_in("electd-test-", "/dev/shm").unwrap(),
            admin_address: (host, 17380).into(),
            peer_address: (host, 17381).into(),
            http_address: (host, 17382).into(),
            members: Vec::new(),
            wrapper: Vec::new(),
            settings: BTreeMap::new(),
            environment: BTreeMap::new(),
            arguments: vec!["serve".into()],
            child: None,
            frozen: false,
        };
        let data_dir = node.data_dir();
        node.set("cluster", "test")
            .set("id", id)
            .set("name", format!("node-{id}"))
            .set("advertise", format!("app-{id}:8080"))
            .set("data_dir", data_dir.to_str());
        node
    }

    /// Sets a key of its file, as in `set("limits.watchers", 2)` or `set("app.probe", ["true"])`.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> &mut Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    pub fn unset(&mut self, key: &str) -> &mut Self {
        self.settings.remove(key);
        self
    }

    pub fn env(&mut self, key: &str, value: impl Into<OsString>) -> &mut Self {
        self.environment.insert(key.into(), value.into());
        self
    }

    /// Replaces `serve`, as in `command(&["run", "--", "sleep", "60"])`.
    pub fn command(&mut self, arguments: &[&str]) -> &mut Self {
        self.arguments = arguments.iter().map(|&word| word.into()).collect();
        self
    }

    pub fn lease(&self) -> Duration {
        let setting = self.settings.get("lease").and_then(Value::as_str);
        humantime::parse_duration(setting.unwrap_or("1s")).unwrap()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.disk.path().join("data")
    }

    /// Writes a file in its directory, and gives the path as text, ready for `set`.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> String {
        let path = self.dir.join(name);
        fs::write(&path, contents).unwrap();
        path.display().to_string()
    }

    /// Writes its configuration file, and gives the path.
    pub fn write_config(&self) -> String {
        let mut settings = self.settings.clone();
        for (key, address) in [
            ("listen.admin", self.admin_address),
            ("listen.peer", self.peer_address),
            ("listen.http", self.http_address),
        ] {
            let address = address.to_string().into();
            settings.entry(key.into()).or_insert(address);
        }
        // JSON's scalars and arrays are TOML's too.
        let keys = settings.iter().map(|(k, v)| format!("{k} = {v}\n"));
        let text: String = keys.chain(self.members.iter().map(table)).collect();
        self.write("electd.toml", text)
    }

    /// Starts the process, and does not wait for it to listen.
    pub fn spawn(&mut self) {
        assert!(!self.is_running(), "node {} is running", self.id);
        let mut append = fs::File::options();
        let log = append.create(true).append(true).open(self.dir.join("log"));
        let log = log.unwrap();
        let child = wrapped(&self.wrapper)
            .args([&self.arguments[0], "--config", &self.write_config()])
            .args(&self.arguments[1..])
            .envs(&self.environment)
            .current_dir(&self.dir)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        self.child = Some(child.unwrap());
    }

    /// Starts the process, and waits until it listens.
    pub async fn start(&mut self) {
        self.spawn();
        self.listening().await;
    }

    pub async fn listening(&mut self) {
        for address in [self.admin_address, self.http_address] {
            wait_until(&format!("node {} to listen", self.id), async || {
                let exit = self.child.as_mut().unwrap().try_wait().unwrap();
                assert_eq!(exit, None, "node {} exited", self.id);
                tokio::net::TcpStream::connect(address).await.is_ok()
            })
            .await;
        }
    }

    /// Whether it was started, and has been neither stopped nor waited for since.
    pub fn is_running(&self) -> bool {
        self.child.is_some()
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.child.as_ref().expect("the node is running"))
    }

    pub fn signal(&self, signal: Signal) {
        process::kill_process(self.pid(), signal).unwrap();
    }

    /// Sends SIGKILL, if it is running, and returns once it is gone.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
        self.frozen = false;
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exit().await
    }

    pub async fn exit(&mut self) -> ExitStatus {
        let what = format!("node {} to exit", self.id);
        let child = self.child.as_mut().expect("the node is running");
        let status = wait_for(&what, async || child.try_wait().unwrap()).await;
        self.child = None;
        status
    }

    /// Sends SIGSTOP, and returns once it has stopped.
    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
        let halted = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        process::waitid(WaitId::Pid(self.pid()), halted).unwrap();
        self.frozen = true;
    }

    pub fn thaw(&mut self) {
        self.signal(Signal::CONT);
        self.frozen = false;
    }

    /// Kills it, and starts it again.
    pub async fn restart(&mut self) {
        self.kill();
        self.start().await;
    }

    /// Kills it, and removes its data directory.
    pub fn wipe(&mut self) {
        self.kill();
        fs::remove_dir_all(self.data_dir()).unwrap();
    }

    /// The processor time that it has used.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid())).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        let user_and_system = fields.skip(11).take(2);
        let ticks: u64 = user_and_system.map(|n| n.parse::<u64>().unwrap()).sum();
        Duration::from_millis(ticks * 10)
    }

    /// All that it has printed, over all its starts.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.dir.join("log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into()
    }

    /// Waits for a line of the log that contains `text`.
    pub async fn logs(&self, text: &str) -> String {
        let what = format!("node {} to log {text:?}", self.id);
        let line = async || {
            self.log()
                .lines()
                .find(|l| l.contains(text))
                .map(Into::into)
        };
        wait_for(&what, line).await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(150)..].join("\n");
            eprintln!("--- the log of node {} ---\n{tail}", self.id);
        }
    }
}

fn table(member: &Member) -> String {
    let (id, address) = (member.id, &member.address);
    let mut text = format!("\n[[members]]\nid = {id}\naddress = {address:?}\n");
    if member.observer {
        text += "observer = true\n";
    }
    if let Some(weight) = member.weight {
        text += &format!("weight = {weight}\n");
    }
    if !member.group.is_empty() {
        text += &format!("group = {:?}\n", member.group);
    }
    text
}
