"""Watches or campaigns with stock gRPC: `client.py watch|campaign HOST:PORT`.

Generate the `electd` package first, as docs/apps.md shows. Any error ends the program.
"""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import AsyncIterator

import grpc
from electd.v1 import election_pb2, election_pb2_grpc


def now_ms() -> int:
    """Unlike time.monotonic, this clock counts a suspend, as a lease must."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000


class Campaign:
    def __init__(self) -> None:
        self.epoch = 0
        self.until_ms = 0
        self.released_epoch = 0
        self.interval_ms = 10

    async def requests(self) -> AsyncIterator[election_pb2.CampaignRequest]:
        while True:
            # With the time as its number, an answer says when its lease began.
            yield election_pb2.CampaignRequest(
                number=now_ms(), released_epoch=self.released_epoch
            )
            await asyncio.sleep(self.interval_ms / 1000)

    async def listen(self, election: election_pb2_grpc.ElectionAsyncStub) -> None:
        followed_epoch = 0
        async for answer in election.Campaign(self.requests()):
            self.interval_ms = answer.interval_ms
            self.until_ms = 0
            if answer.HasField("lease"):
                self.epoch = answer.lease.epoch
                if not answer.lease.stop:
                    self.until_ms = answer.request_number + answer.lease.remaining_ms
            if answer.follow.epoch not in (0, followed_epoch):
                followed_epoch = answer.follow.epoch
                print(f"following node {answer.follow.id}", flush=True)

    def leads_in(self, epoch: int) -> bool:
        return self.epoch == epoch != self.released_epoch and now_ms() < self.until_ms

    async def work(self) -> None:
        while True:
            epoch = self.epoch
            if self.leads_in(epoch):
                print(f"leading in epoch {epoch}", flush=True)
                while self.leads_in(epoch):
                    await asyncio.sleep(0.02)  # One short step of the leader's work.
                print(f"stopped leading in epoch {epoch}", flush=True)
            self.released_epoch = epoch
            await asyncio.sleep(0.02)


async def watch(election: election_pb2_grpc.ElectionAsyncStub) -> None:
    async for answer in election.WatchLeader(election_pb2.WatchLeaderRequest()):
        if answer.HasField("leader"):
            leader = answer.leader
            print(f"node {leader.id} leads in epoch {leader.epoch}", flush=True)
        else:
            print(f"no leader: {answer.no_leader_reason}", flush=True)


async def main(mode: str, address: str) -> None:
    async with grpc.aio.insecure_channel(address) as channel:
        election = election_pb2_grpc.ElectionStub(channel)
        if mode == "watch":
            await watch(election)
        else:
            campaign = Campaign()
            await asyncio.gather(campaign.listen(election), campaign.work())


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("watch", "campaign"):
        sys.exit("usage: client.py watch|campaign HOST:PORT")
    asyncio.run(main(sys.argv[1], sys.argv[2]))
