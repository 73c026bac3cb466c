//! Checks a member list, whether it comes from a file, a `Reconfigure` call or a peer.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};

use super::Limits;
use crate::election::{NodeId, Roster, Voter};
use crate::proto::Member;

/// Gives the roster, or every mistake, each as "KEY: what is wrong".
pub(crate) fn to_roster(members: &[Member], limits: &Limits) -> Result<Roster, Vec<String>> {
    let mut mistakes = count_mistakes(members, limits);
    if members.len() > limits.voters + limits.observers {
        return Err(mistakes);
    }
    let mut ids = BTreeSet::new();
    let mut addresses = BTreeMap::new();
    for (index, member) in members.iter().enumerate() {
        let mut note = |key: &str, what: String| {
            mistakes.push(format!("members[{index}].{key}: {what}"));
        };
        if member.id == 0 {
            note("id", "ids start at 1".into());
        } else if !ids.insert(member.id) {
            note("id", format!("duplicate id {}", member.id));
        }
        match check_name(&member.address, limits).and_then(|()| dialable(&member.address)) {
            Err(what) => note("address", what),
            Ok(address) => {
                if let Some(first) = addresses.insert(address, member.id) {
                    let address = &member.address;
                    let what = format!("duplicate address {address:?}: node {first} has it too");
                    note("address", what);
                }
            }
        }
        if let Err(what) = check_name(&member.group, limits) {
            note("group", what);
        }
    }
    if mistakes.is_empty() {
        Ok(unchecked_roster(members))
    } else {
        Err(mistakes)
    }
}

fn count_mistakes(members: &[Member], limits: &Limits) -> Vec<String> {
    let voters = || members.iter().filter(|member| !member.observer);
    let voter_count = voters().count();
    let mut mistakes = Vec::new();
    for (kind, count, limit) in [
        ("voters", voter_count, limits.voters),
        ("observers", members.len() - voter_count, limits.observers),
    ] {
        if count > limit {
            mistakes.push(format!(
                "members: {count} {kind} are more than limits.{kind} allows ({limit})"
            ));
        }
    }
    if voters().all(|voter| voter.weight == Some(0)) {
        mistakes.push("members: no voters; at least one must have a weight above 0".into());
    }
    let grouped = voters().filter(|voter| !voter.group.is_empty()).count();
    if grouped != 0 && grouped != voter_count {
        mistakes.push("members: give every voter a group, or none".into());
    }
    mistakes
}

/// For a list that has passed [`to_roster`] before, perhaps under other limits.
pub(crate) fn unchecked_roster(members: &[Member]) -> Roster {
    let voter = |member: &Member| Voter {
        weight: member.weight.unwrap_or(1),
        group: Some(member.group.clone()).filter(|group| !group.is_empty()),
    };
    Roster {
        voters: (members.iter().filter(|member| !member.observer))
            .map(|member| (NodeId(member.id), voter(member)))
            .collect(),
        addresses: (members.iter())
            .map(|member| (NodeId(member.id), member.address.clone()))
            .collect(),
    }
}

pub(crate) fn from_roster(roster: &Roster) -> Vec<Member> {
    let member = |(id, address): (&NodeId, &String)| {
        let voter = roster.voters.get(*id);
        Member {
            id: id.0,
            address: address.clone(),
            observer: voter.is_none(),
            weight: voter.map(|voter| voter.weight),
            group: voter.and_then(|v| v.group.clone()).unwrap_or_default(),
        }
    };
    roster.addresses.iter().map(member).collect()
}

/// Names reach logs, terminals and environments, so they are short and hold no control characters.
pub(crate) fn check_name(name: &str, limits: &Limits) -> Result<(), String> {
    if name.len() > limits.name_bytes {
        let limit = limits.name_bytes;
        Err(format!("longer than limits.name_bytes allows ({limit})"))
    } else if name.contains(char::is_control) {
        Err(format!("{name:?} holds a control character"))
    } else {
        Ok(())
    }
}

/// Splits HOST:PORT, taking the brackets off an IPv6 address.
pub(crate) fn split_address(address: &str) -> Result<(&str, u16), String> {
    let malformed = || format!("{address:?} is not HOST:PORT, as in node-1:7381 or [::1]:7381");
    let (host, port) = address.rsplit_once(':').ok_or_else(malformed)?;
    let port = port.parse().map_err(|_| malformed())?;
    let is_name_char = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    match host.strip_prefix('[').and_then(|h| h.strip_suffix(']')) {
        Some(ip) if ip.parse::<Ipv6Addr>().is_ok() => Ok((ip, port)),
        None if !host.is_empty() && host.chars().all(is_name_char) => Ok((host, port)),
        _ => Err(malformed()),
    }
}

/// The address in one spelling, if another node could dial it.
fn dialable(address: &str) -> Result<(String, u16), String> {
    let (host, port) = split_address(address)?;
    match host.parse::<IpAddr>() {
        _ if port == 0 => Err(format!("{address:?} has port 0, which no peer can dial")),
        Ok(ip) if ip.is_unspecified() => Err(format!(
            "{address:?} is a wildcard, which no peer can dial; a wildcard belongs in listen.peer"
        )),
        Ok(ip) => Ok((ip.to_string(), port)),
        Err(_) => Ok((host.to_ascii_lowercase(), port)),
    }
}
