// Watches or campaigns with stock gRPC: `client watch|campaign HOST:PORT`.
//
// Generate the electdv1 package first, as docs/apps.md shows. Any error ends the program.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"client/electdv1"
)

func main() {
	if len(os.Args) != 3 || (os.Args[1] != "watch" && os.Args[1] != "campaign") {
		log.Fatal("usage: client watch|campaign HOST:PORT")
	}
	connection, err := grpc.Dial(os.Args[2], grpc.WithInsecure())
	check(err)
	election := electdv1.NewElectionClient(connection)
	if os.Args[1] == "watch" {
		watch(election)
	}
	stream, err := election.Campaign(context.Background())
	check(err)
	c := &campaign{interval: 10 * time.Millisecond}
	go c.ask(stream)
	go c.listen(stream)
	c.work()
}

func watch(election electdv1.ElectionClient) {
	stream, err := election.WatchLeader(context.Background(), &electdv1.WatchLeaderRequest{})
	check(err)
	for {
		answer, err := stream.Recv()
		check(err)
		if leader := answer.Leader; leader != nil {
			fmt.Printf("node %d leads in epoch %d\n", leader.Id, leader.Epoch)
		} else {
			fmt.Println("no leader:", answer.NoLeaderReason)
		}
	}
}

type campaign struct {
	sync.Mutex
	epoch, untilMs, releasedEpoch uint64
	interval                      time.Duration
}

func (c *campaign) ask(stream electdv1.Election_CampaignClient) {
	for {
		c.Lock()
		// With the time as its number, an answer says when its lease began.
		request := &electdv1.CampaignRequest{Number: nowMs(), ReleasedEpoch: c.releasedEpoch}
		interval := c.interval
		c.Unlock()
		if stream.Send(request) != nil {
			return // Recv gives the reason.
		}
		time.Sleep(interval)
	}
}

func (c *campaign) listen(stream electdv1.Election_CampaignClient) {
	var followedEpoch uint64
	for {
		answer, err := stream.Recv()
		check(err)
		c.Lock()
		c.interval = time.Duration(answer.IntervalMs) * time.Millisecond
		c.untilMs = 0
		if lease := answer.Lease; lease != nil {
			c.epoch = lease.Epoch
			if !lease.Stop {
				c.untilMs = answer.RequestNumber + uint64(lease.RemainingMs)
			}
		}
		c.Unlock()
		if leader := answer.Follow; leader != nil && leader.Epoch != followedEpoch {
			followedEpoch = leader.Epoch
			fmt.Println("following node", leader.Id)
		}
	}
}

// lease gives the latest epoch, and whether the program may act in it at this instant.
func (c *campaign) lease() (uint64, bool) {
	c.Lock()
	defer c.Unlock()
	return c.epoch, c.epoch != c.releasedEpoch && nowMs() < c.untilMs
}

func (c *campaign) work() {
	for {
		epoch, leads := c.lease()
		if leads {
			fmt.Println("leading in epoch", epoch)
			for latest := epoch; leads && latest == epoch; latest, leads = c.lease() {
				time.Sleep(20 * time.Millisecond) // One short step of the leader's work.
			}
			fmt.Println("stopped leading in epoch", epoch)
		}
		c.Lock()
		c.releasedEpoch = epoch
		c.Unlock()
		time.Sleep(20 * time.Millisecond)
	}
}

// nowMs reads a clock that, unlike time.Now's, counts a suspend, as a lease must.
func nowMs() uint64 {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_BOOTTIME, &now))
	return uint64(now.Nano() / 1e6)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
