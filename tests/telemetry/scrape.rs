//! Reading `/metrics`.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::common::{Node, http, wait_for};

/// Values by series, such as `electd_state{state="leading"}`.
pub type Samples = BTreeMap<String, f64>;

pub fn parse(text: &str) -> Samples {
    let lines = text.lines().filter(|line| line.starts_with("electd_"));
    let samples = lines.map(|line| line.rsplit_once(' ').unwrap());
    (samples.map(|(series, value)| (series.into(), value.parse().unwrap()))).collect()
}

pub async fn scrape_at(address: SocketAddr) -> Samples {
    let answer = http(address, "GET", "/metrics").await;
    assert_eq!(answer.status, 200);
    parse(&answer.body)
}

pub async fn scrape(node: &Node) -> Samples {
    scrape_at(node.http_address).await
}

/// Waits until the series has this value.
pub async fn shows(node: &Node, series: &str, value: f64) -> Samples {
    let what = format!("node {} to show {series} {value}", node.id);
    let holds = |samples: &Samples| samples.get(series) == Some(&value);
    wait_for(&what, async || Some(scrape(node).await).filter(holds)).await
}

#[track_caller]
pub fn assert_has(samples: &Samples, expected: &[(&str, f64)]) {
    for (series, value) in expected {
        assert_eq!(
            samples.get(*series),
            Some(value),
            "{series} in {samples:#?}"
        );
    }
}
