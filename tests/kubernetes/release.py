"""The chart, installed as the release `electd`."""

from harness import DEPLOY, PATIENCE, Json, Leader, Namespace, check, wait_for

CHART = str(DEPLOY / "helm" / "electd")


class Release:
    def __init__(self, space: Namespace, *values: str) -> None:
        self.space = space
        repository, _, tag = space.options.image.rpartition(":")
        self.values = [f"--set-string=image.repository={repository},image.tag={tag}"]
        self.values += [f"--set={value}" for value in values]
        space.helm("install", "electd", CHART, *self.values)
        self.service = space.host("service/electd")

    def upgrade(self, *values: str) -> None:
        wanted = self.values + [f"--set={value}" for value in values]
        self.space.helm("upgrade", "electd", CHART, *wanted)
        self.values = wanted

    def rolled_out(self) -> None:
        self.space.kubectl(
            "rollout", "status", "statefulset/electd", f"--timeout={PATIENCE}s"
        )

    def ask(self, pod: str, method: str) -> Json:
        return self.space.grpcurl(self.space.host(f"pod/{pod}"), method)

    def settled(self, replicas: int = 3) -> Leader:
        """Waits until all pods are ready and vote, and name the leader that the Service names."""

        def agreed() -> Leader:
            leader = Leader.of(self.space.grpcurl(self.service, "Election/GetLeader"))
            for pod in self.space.pods("electd"):
                status = self.ask(pod, "Admin/GetStatus")
                check(
                    "leader" in status and Leader.of(status) == leader,
                    f"{pod} says {status}",
                )
                check(status["isLeader"] == (pod == leader.pod), f"{pod} says {status}")
                voters = [
                    peer for peer in status.get("peers", []) if not peer.get("observer")
                ]
                check(
                    not status.get("observer") and len(voters) == replicas - 1,
                    f"{status}",
                )
                check(
                    all(peer["link"] == "LINK_STATE_LIVE" for peer in voters),
                    f"{status}",
                )
                check("warnings" not in status, f"{pod} warns: {status}")
            return leader

        self.space.wait_ready("electd", replicas)
        return wait_for("every pod to agree", agreed)

    def uids(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.space.pods("electd").values()}
