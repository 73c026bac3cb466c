//! The demo in words: a frame for a terminal, or a transcript for a pipe.

use crossterm::style::{Color, ContentStyle, Stylize};

use super::node::{Life, Node};
use super::stage::{Event, Stage};
use crate::cli::{output, status};
use crate::proto::{PeerStatus, State};

const KEYS: &str = "k kill  s stop  f freeze/thaw  r restart  a advance data  q quit";

pub(super) type Line = (ContentStyle, String);

fn table(stage: &Stage) -> Vec<String> {
    let cells = |node: &Node| {
        let row = (node.status()).map(|own| status::own_row(&own, PeerStatus::default()));
        let [state, vote, clock, position] = status::election_cells(&row.unwrap_or_default());
        let state = match node.life {
            Life::Running if state == "-" => "starting",
            Life::Running => &state,
            Life::Frozen => "frozen",
            Life::Stopped => "stopped",
            Life::Killed => "killed",
        };
        let pid = node.pid().map_or("-".into(), |pid| pid.to_string());
        // As wide as the longest state, so that the columns hold still.
        let (id, state) = (node.id.to_string(), format!("{state:9}"));
        [id, state, vote, clock, position, node.address(0), pid]
    };
    let header = [
        "NODE",
        "STATE",
        "VOTE",
        "CLOCK",
        "POSITION",
        "ADMIN PORT",
        "PID",
    ];
    output::table(header, stage.nodes.iter().map(cells))
}

/// Commands that work now: they name a node that is running.
fn commands(stage: &Stage) -> [String; 4] {
    let running = stage.nodes.iter().find(|node| node.life == Life::Running);
    let port = running.unwrap_or(&stage.nodes[0]).port;
    let program = std::env::args_os().next().unwrap_or("electd".into());
    let program = program.to_string_lossy();
    let endpoint = match port {
        7380 => String::new(),
        _ => format!(" -e localhost:{port}"),
    };
    [
        "In another terminal, try:".into(),
        format!("  grpcurl -plaintext localhost:{port} electd.v1.Admin/GetStatus"),
        format!("  curl localhost:{}/leader", port + 2),
        format!("  {program} status{endpoint}    # or watch, or transfer"),
    ]
}

fn told(event: &Event) -> String {
    format!("{:6.1}s  {}", event.at.as_secs_f64(), event.text)
}

/// Breaks a line between words, and indents what follows the first.
fn wrap(text: &str, width: usize, indent: usize) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for word in text.split_inclusive(' ') {
        if line.len() > indent && line.len() + word.trim_end().len() > width {
            lines.push(std::mem::replace(&mut line, " ".repeat(indent)));
        }
        line.push_str(word);
    }
    lines.push(line);
    lines
}

fn colour(node: &Node) -> ContentStyle {
    let style = ContentStyle::new();
    match (node.life, node.status().map(|status| status.state())) {
        (_, Some(State::Leading)) => style.green().bold(),
        (_, Some(State::Following)) => style,
        (Life::Running, _) => style.yellow(),
        (Life::Frozen, _) => style.cyan(),
        (Life::Stopped | Life::Killed, _) => style.red(),
    }
}

fn head(stage: &Stage, width: usize) -> Vec<Line> {
    let style = ContentStyle::new();
    let (tint, headline) = match stage.leader() {
        Some((epoch, leader)) => {
            let headline = format!("node {} leads in epoch {epoch}", leader.id);
            (Color::Green, headline)
        }
        None => (
            Color::Yellow,
            format!("no leader: {}", stage.why_no_leader()),
        ),
    };
    let mut table = table(stage).into_iter();
    let mut headline = wrap(&format!("electd demo: {headline}"), width, 13);
    headline.resize(2, String::new());
    let tinted = |line| (style.with(tint).bold(), line);
    let mut lines: Vec<Line> = headline.into_iter().map(tinted).collect();
    let header = table.next().unwrap_or_default();
    lines.push((style.dim(), format!("  {header}")));
    for (index, (node, row)) in stage.nodes.iter().zip(table).enumerate() {
        let cursor = if index == stage.selected { '>' } else { ' ' };
        lines.push((colour(node), format!("{cursor} {row}")));
    }
    lines.push(Line::default());
    lines
}

/// Something worth trying next.
fn hint(stage: &Stage) -> String {
    let down = stage.nodes.iter().find(|node| node.life != Life::Running);
    let leader = stage.leader().map(|(_, status)| status.id);
    match (down.map(|node| (node.id, node.life)), leader) {
        (Some((id, Life::Frozen)), _) => format!("Press {id} f to thaw node {id}."),
        (Some((id, _)), None) => format!("Press {id} r to restart node {id}."),
        (Some((id, _)), Some(_)) => {
            format!("Press {id} r to restart node {id}. Does it take the lead?")
        }
        (None, Some(leader)) if stage.nodes.len() > 2 => {
            let id = if leader == 1 { 2 } else { 1 };
            format!("Press {id} a to give node {id} fresher data, then {leader} k. Who wins?")
        }
        (None, _) => String::new(),
    }
}

/// The whole screen. The story takes the room that is left, and shows its newest lines.
pub(super) fn frame(stage: &Stage, width: usize, height: usize) -> Vec<Line> {
    let style = ContentStyle::new();
    let count = stage.nodes.len();
    let mut lines = head(stage, width);
    let mut foot = vec![Line::default()];
    if height >= lines.len() + 11 {
        foot.extend(commands(stage).map(|command| (style, command)));
        foot.push(Line::default());
    }
    foot.push((style.bold(), hint(stage)));
    foot.push((
        style.reverse(),
        format!("{:width$}", format!(" 1-{count} select  {KEYS}")),
    ));

    let room = height.saturating_sub(lines.len() + foot.len());
    let mut story = Vec::new();
    for event in &stage.story[stage.story.len().saturating_sub(room)..] {
        let style = if event.is_election {
            style.green()
        } else {
            style
        };
        story.extend(wrap(&told(event), width, 9).into_iter().map(|l| (style, l)));
    }
    story.drain(..story.len().saturating_sub(room));
    story.resize(room, Line::default());
    lines.extend(story.into_iter().chain(foot));
    lines
}

/// What has been printed so far, when there is no terminal to redraw.
#[derive(Default)]
pub(super) struct Transcript {
    events: usize,
    owes_table: bool,
}

impl Transcript {
    pub fn news(&mut self, stage: &Stage) -> Vec<String> {
        let mut lines = Vec::new();
        if self.events == 0 {
            lines.extend(commands(stage));
            lines.push(
                "Ctrl-C ends the demo. Piped input is read as keys: a digit selects a node;".into(),
            );
            lines.extend([format!("  {KEYS}"), String::new()]);
        }
        let events = &stage.story[self.events..];
        self.events = stage.story.len();
        self.owes_table |= events.iter().any(|event| event.is_election);
        lines.extend(events.iter().map(told));
        let has_settled = stage.nodes.iter().all(|node| {
            node.life != Life::Running || node.status().is_some_and(|own| own.leader.is_some())
        });
        if self.owes_table && has_settled {
            self.owes_table = false;
            lines.extend(table(stage).iter().map(|row| format!("{:9}{row}", "")));
        }
        lines
    }
}
