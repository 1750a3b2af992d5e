package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Codes of DLedger's own protocol, which has a port of its own.
const (
	requestDLedgerMetadata = 50000
	requestDLedgerTransfer = 51005
	replyDLedgerSuccess    = 200
)

// A dledger implements election for a DLedger group.
type dledger struct {
	peers map[*Broker]dledgerPeer
	// peerList is the value of dLegerPeers.
	peerList string
}

type dledgerPeer struct{ id, address string }

type dledgerReply struct {
	Code     int
	LeaderID string
}

func newDLedger(lab *Lab, members []*Broker) (*dledger, error) {
	peers := map[*Broker]dledgerPeer{}
	var list []string
	for i, member := range members {
		address, err := lab.Address()
		if err != nil {
			return nil, err
		}
		peers[member] = dledgerPeer{fmt.Sprint("n", i), address}
		list = append(list, peers[member].id+"-"+address)
	}
	return &dledger{peers, strings.Join(list, ";")}, nil
}

func (d *dledger) settings(member *Broker) map[string]string {
	return map[string]string{
		"enableDLegerCommitLog": "true", "dLegerGroup": member.Name, "dLegerSelfId": d.peers[member].id, "dLegerPeers": d.peerList,
		// After a crash, 5.x cuts its queues too short. Without this it never fills the gap, and consumers miss those messages.
		"recheckReputOffsetFromCq": "true",
	}
}

func (d *dledger) handOver(ctx context.Context, master, next *Broker) error {
	// The request must name the current term, which the metadata does not give.
	state, err := os.ReadFile(filepath.Join(master.dir, "store", "dledger-"+d.peers[master].id, "currterm"))
	if err != nil {
		return err
	}
	var term int64
	_, value, _ := strings.Cut(string(state), "currTerm=")
	if _, err := fmt.Sscan(value, &term); err != nil {
		return fmt.Errorf("find the term in %q: %w", state, err)
	}
	_, err = d.call(ctx, master, requestDLedgerTransfer, map[string]any{
		"term": term, "transferId": d.peers[master].id, "transfereeId": d.peers[next].id,
	})
	return err
}

func (d *dledger) behind(ctx context.Context, master *Broker) (members []*Broker, err error) {
	for member := range d.peers {
		state, err := d.call(ctx, member, requestDLedgerMetadata, map[string]any{})
		if err != nil {
			return nil, err
		}
		if state.LeaderID != d.peers[master].id {
			members = append(members, member)
		}
	}
	return members, nil
}

func (d *dledger) call(ctx context.Context, member *Broker, code int, request map[string]any) (result dledgerReply, err error) {
	request["group"], request["remoteId"] = member.Name, d.peers[member].id
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	reply, err := member.cluster.Call(ctx, d.peers[member].address, Command{Code: code, Body: body})
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(reply.Body, &result); err != nil || result.Code != replyDLedgerSuccess {
		return result, fmt.Errorf("%s answered DLedger's request %d with %s %s", member.name, code, reply.Remark, reply.Body)
	}
	return result, nil
}
