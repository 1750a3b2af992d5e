package config

import (
	"fmt"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
)

// parseDelayLevels takes the broker's own syntax, and the separators of the other lists too.
func parseDelayLevels(text string) (wire.DelayLevels, error) {
	levels, err := wire.ParseDelayLevels(strings.ToLower(strings.Join(splitList(text), " ")))
	if err != nil {
		return nil, fmt.Errorf(`must be a list such as "1s 5s 10s 30s 1m", but %w`, err)
	}
	return levels, nil
}
