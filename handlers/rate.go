package handlers

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"mqgateway/api"
	"mqgateway/internal/publish"
)

// A Rate bounds messages a second, and may be shared by callers. The messages of one second may come at once.
// A larger batch passes if none of them has been used, and later requests wait until it is paid for.
type Rate struct{ limiter *rate.Limiter }

// NewRate takes a number above zero.
func NewRate(perSecond float64) *Rate {
	return &Rate{rate.NewLimiter(rate.Limit(perSecond), burstOf(perSecond))}
}

// Set changes the rate, and does not forget what has been used. It is safe during requests.
func (r *Rate) Set(perSecond float64) {
	r.limiter.SetLimit(rate.Limit(perSecond))
	r.limiter.SetBurst(burstOf(perSecond))
}

func burstOf(perSecond float64) int { return int(min(max(1, math.Ceil(perSecond)), math.MaxInt32)) }

// reserve counts any number of messages now, and returns how long the rate needs to cover them.
func (r *Rate) reserve(now time.Time, messages int) (wait time.Duration) {
	for messages > 0 {
		part := min(messages, r.limiter.Burst())
		if reservation := r.limiter.ReserveN(now, part); reservation.OK() {
			wait = reservation.DelayFrom(now)
		}
		messages -= part
	}
	return wait
}

// spendRate counts a request's messages against the caller's rate, or refuses them all.
func (x *exchange) spendRate(messages int) *api.Problem {
	if x.caller.Rate == nil || messages == 0 {
		return nil
	}
	const rounding = 1e-6
	now, limiter := time.Now(), x.caller.Rate.limiter
	first := min(messages, limiter.Burst())
	if limiter.AllowN(now, first) {
		x.caller.Rate.reserve(now, messages-first)
		return nil
	}
	perSecond := float64(limiter.Limit())
	seconds := max(1, int64(math.Ceil((float64(first)-limiter.TokensAt(now))/perSecond-rounding)))
	x.Header().Set("Retry-After", strconv.FormatInt(seconds, 10))
	return api.NewProblem(api.CodeRateLimited, fmt.Sprintf("the caller %s is over its rate of %g messages a second; "+
		"send again in %d s, or raise the rate in --tokens-file", publish.Quote(x.caller.Name), perSecond, seconds))
}
