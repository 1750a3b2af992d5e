package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
)

// An OrderService is a process of examples/orders.py.
type OrderService struct {
	*Process
	*Endpoint
	python, database string
	// GatewayURL must be set before Restart.
	GatewayURL string
}

// NewOrderService does not start it, since its gateway must first know its CheckURL.
func (l *Lab) NewOrderService(database string) (*OrderService, error) {
	python, pythonErr := Require("python3", "python3")
	process, processErr := l.newProcess("orders")
	endpoint, endpointErr := l.NewEndpoint()
	return &OrderService{Process: process, Endpoint: endpoint, python: python, database: database}, errors.Join(pythonErr, processErr, endpointErr)
}

// CheckURL is the value of --transaction-check-url.
func (s *OrderService) CheckURL() string { return s.URL("/transactions/check") }

// Restart kills the service if it runs, and starts it on the same port and database.
func (s *OrderService) Restart(ctx context.Context) error {
	_, port, _ := net.SplitHostPort(s.Address) // The lab made the address.
	cmd := s.command(s.python, "-S", filepath.Join(s.lab.root, "examples", "orders.py"), port, s.database)
	cmd.Env = append(cmd.Env, "MQGATEWAY_URL="+s.GatewayURL)
	return s.launch(ctx, cmd, s.Listening)
}

// Order places one. The database refuses a quantity above 100.
func (s *OrderService) Order(ctx context.Context, quantity int) (*Reply, error) {
	return s.Do(ctx, http.MethodPost, "/orders", nil, fmt.Appendf(nil, `{"item":"tea","quantity":%d}`, quantity))
}

// Rows returns the ids of the orders that the database has committed.
func (s *OrderService) Rows(ctx context.Context) (ids []string, err error) {
	const script = `import json, sqlite3, sys; print(json.dumps([row[0] for row in sqlite3.connect(sys.argv[1]).execute("SELECT id FROM orders")]))`
	output, err := exec.CommandContext(ctx, s.python, "-S", "-c", script, s.database).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("read %s: %w\n%s", s.database, err, output)
	}
	err = json.Unmarshal(output, &ids)
	return ids, err
}
