"""Pods are replaced one by one, and there is always a leader."""

from collections.abc import Callable

from harness import Namespace, check, is_ready, refusal, wait_for
from release import Release

LONGEST_GAP = 2.0


def scenario(space: Namespace) -> None:
    release = Release(space, "leaderService.enabled=true")
    # Pod 0 goes last. While it leads, the two replaced pods can follow it without reaching each
    # other, so that only their readiness keeps the quorum.
    space.kubectl("exec", release.settled().pod, "--", "/electd", "transfer", "1")
    roll(
        release,
        "restart",
        lambda: space.kubectl("rollout", "restart", "statefulset/electd"),
    )

    before = secrets(space)
    upgrade = ["config.log.format=json", "peerTls.ownKeyOnly=false"]
    roll(release, "helm upgrade", lambda: release.upgrade(*upgrade))
    check(secrets(space) == before, "the upgrade changed the token or a certificate")
    leave_one(release)


def secrets(space: Namespace) -> list[object]:
    return [space.get(f"secret/{name}")["data"] for name in ["electd", "electd-ca"]]


def roll(release: Release, what: str, start: Callable[[], object]) -> None:
    space, old_pods = release.space, release.uids()
    with (
        space.sample("electd", "/leader") as named,
        space.sample("electd-leader", "/is-leader") as routed,
    ):
        start()
        release.rolled_out()
        release.settled()
        gap, lag = named.longest_gap(), routed.longest_gap()
    space.say(f"{what}: no leader for {gap}, no leader Service for {lag}")
    check(not old_pods & release.uids(), "a pod was not replaced")
    check(gap.seconds <= LONGEST_GAP, "the gap is too long")


def leave_one(release: Release) -> None:
    space = release.space
    space.stop("electd-1")
    space.stop("electd-2")
    wait_for(
        "the lone pod to be unready", lambda: not is_ready(space.get("pod/electd-0"))
    )
    container = space.get("pod/electd-0")["spec"]["containers"][0]
    origin = f"http://{space.host('pod/electd-0')}:7382"
    space.fetch(origin + container["livenessProbe"]["httpGet"]["path"])
    error = refusal(
        lambda: space.fetch(origin + container["readinessProbe"]["httpGet"]["path"])
    )
    check("503" in error, error)
    space.say("a lone node is live but not ready")
