// Package beat times periodic work so that it falls on common moments. Waking up is most of what an idle node costs, and
// work whose periods divide one another then shares each wake-up, also with the messages of nodes whose clocks agree.
package beat

import "time"

// Until returns how long it is to the next multiple of a period, on the time of day. That is at most the period.
func Until(period time.Duration) time.Duration {
	return period - time.Duration(time.Now().UnixNano())%period
}

// Next returns a channel that receives then.
func Next(period time.Duration) <-chan time.Time { return time.After(Until(period)) }

// NewTicker returns a ticker that keeps to those moments. Its first tick comes after one to two periods, even if it has been stopped.
func NewTicker(period time.Duration) *time.Ticker {
	ticker := time.NewTicker(2 * period)
	time.AfterFunc(Until(period), func() { ticker.Reset(period) })
	return ticker
}
