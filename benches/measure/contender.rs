//! The systems under test, and how to start one node of each.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};

/// Set from the command line, before any part runs.
pub static ELECTD_PROGRAM: OnceLock<PathBuf> = OnceLock::new();

pub const CLIENT_PORT: u16 = 18380;
pub const PEER_PORT: u16 = 18381;
/// electd's HTTP port, and ZooKeeper's port for elections.
pub const THIRD_PORT: u16 = 18382;
/// Where a delaying proxy stands in front of the peer port.
pub const PROXY_PORT: u16 = 18383;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Electd,
    Etcd,
    ZooKeeper,
}

impl System {
    /// The path that says who leads: gRPC, but for ZooKeeper's admin server.
    pub fn question(self) -> &'static str {
        match self {
            Self::Electd => "/electd.v1.Election/GetLeader",
            Self::Etcd => "/etcdserverpb.Maintenance/Status",
            Self::ZooKeeper => "/commands/leader",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Contender {
    Electd {
        lease: &'static str,
        via_proxy: bool,
    },
    Etcd {
        program: PathBuf,
    },
    /// It gives a peer up after `tick_ms` × 5.
    ZooKeeper {
        class_path: String,
        tick_ms: u32,
    },
}

/// Nodes 1 to `voters` vote, and the rest observe. Each has a loopback address of its own.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub subnet: Ipv4Addr,
    pub voters: usize,
    pub nodes: usize,
}

impl Layout {
    pub fn address(&self, id: usize, port: u16) -> SocketAddr {
        (Ipv4Addr::from_bits(self.subnet.to_bits() + id as u32), port).into()
    }
}

impl Contender {
    pub const ELECTD: Self = Self::electd("1s");

    pub const fn electd(lease: &'static str) -> Self {
        Self::Electd {
            lease,
            via_proxy: false,
        }
    }

    pub fn system(&self) -> System {
        match self {
            Self::Electd { .. } => System::Electd,
            Self::Etcd { .. } => System::Etcd,
            Self::ZooKeeper { .. } => System::ZooKeeper,
        }
    }

    pub fn version(&self) -> Result<String> {
        let mut command = Command::new(match self {
            Self::Electd { .. } => ELECTD_PROGRAM.wait(),
            Self::Etcd { program } => program,
            Self::ZooKeeper { .. } => Path::new("java"),
        });
        match self {
            Self::ZooKeeper { class_path, .. } => command
                .args(["-cp", class_path])
                .arg("org.apache.zookeeper.version.VersionInfoMain"),
            _ => command.arg("--version"),
        };
        let output = command.output().with_context(|| format!("{command:?}"))?;
        let text = String::from_utf8(output.stdout)?;
        let line = text.lines().next().map(str::to_owned);
        line.with_context(|| format!("{command:?} printed no version"))
    }

    /// Writes the node's files into `dir`, and gives its command line.
    pub fn prepare(&self, layout: &Layout, id: usize, dir: &Path) -> Result<Vec<String>> {
        fs::create_dir_all(dir)?;
        let file = dir.join("config").display().to_string();
        let (config, words) = match self {
            Self::Electd { lease, via_proxy } => (
                electd_config(layout, id, lease, *via_proxy),
                vec![
                    ELECTD_PROGRAM.wait().to_str().context("--electd")?,
                    "serve",
                    "--config",
                    &file,
                ],
            ),
            Self::Etcd { program } => (
                etcd_config(layout, id, dir),
                vec![program.to_str().context("--etcd")?, "--config-file", &file],
            ),
            Self::ZooKeeper {
                class_path,
                tick_ms,
            } => {
                fs::write(dir.join("myid"), id.to_string())?;
                let main = "org.apache.zookeeper.server.quorum.QuorumPeerMain";
                let config = zookeeper_config(layout, id, dir, *tick_ms);
                (config, vec!["java", "-cp", class_path, main, &file])
            }
        };
        fs::write(&file, config)?;
        Ok(words.into_iter().map(str::to_owned).collect())
    }
}

fn electd_config(layout: &Layout, id: usize, lease: &str, via_proxy: bool) -> String {
    let [admin, peer, http] = [CLIENT_PORT, PEER_PORT, THIRD_PORT].map(|p| layout.address(id, p));
    let mut config = format!(
        "id = {id}\nlease = '{lease}'\ndata_dir = 'data'\n\
         listen = {{ admin = '{admin}', peer = '{peer}', http = '{http}' }}\n"
    );
    for member in 1..=layout.nodes {
        let address = layout.address(member, if via_proxy { PROXY_PORT } else { PEER_PORT });
        let observer = member > layout.voters;
        config +=
            &format!("[[members]]\nid = {member}\naddress = '{address}'\nobserver = {observer}\n");
    }
    config
}

fn etcd_config(layout: &Layout, id: usize, dir: &Path) -> String {
    let url = |id, port| format!("http://{}", layout.address(id, port));
    let (client, peer, data) = (url(id, CLIENT_PORT), url(id, PEER_PORT), dir.join("data"));
    let members = (1..=layout.nodes).map(|id| format!("n{id}={}", url(id, PEER_PORT)));
    format!(
        "name: n{id}\ndata-dir: {data:?}\ninitial-cluster: {}\n\
         listen-client-urls: {client}\nadvertise-client-urls: {client}\n\
         listen-peer-urls: {peer}\ninitial-advertise-peer-urls: {peer}\n",
        members.collect::<Vec<_>>().join(",")
    )
}

/// The limits are those of the sample file that ZooKeeper ships.
fn zookeeper_config(layout: &Layout, id: usize, dir: &Path, tick_ms: u32) -> String {
    let host = layout.address(id, 0).ip();
    let mut config = format!(
        "tickTime={tick_ms}\ninitLimit=10\nsyncLimit=5\ndataDir={}\n\
         clientPortAddress={host}\nclientPort={PROXY_PORT}\n\
         admin.serverAddress={host}\nadmin.serverPort={CLIENT_PORT}\n",
        dir.display()
    );
    for member in 1..=layout.nodes {
        config += &format!(
            "server.{member}={}:{THIRD_PORT}\n",
            layout.address(member, PEER_PORT)
        );
    }
    config
}
