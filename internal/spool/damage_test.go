package spool_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mqgateway/internal/spool"
	"mqgateway/internal/testkit/faultydisk"
	"mqgateway/internal/testkit/testcluster"
	"mqgateway/producerpool"
)

// files are a stopped spool's, oldest first.
type files struct {
	t        *testing.T
	dir      string
	segments []string
	cursor   string
}

func (f files) edit(path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, change(data), 0o600)
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f files) remove(path string) {
	if err := os.Remove(path); err != nil {
		f.t.Fatal(err)
	}
}

// flip changes a bit at a distance from the start of a payload.
func flip(payload string, distance int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[bytes.Index(data, []byte(payload))+distance] ^= 0x10
		return data
	}
}

func TestDamageLosesOnlyWhatIsDamaged(t *testing.T) {
	// Four segments hold 25 messages each. A record is 32 bytes of header, 42 of fields and 200 of payload.
	const record, toHeader = 274, -74
	payloads := numbered("m", 100, 200)
	for name, c := range map[string]struct {
		damage           func(files)
		lostFrom, lostTo int
		counted          int64
	}{
		"the last record cut": {func(f files) { f.edit(f.segments[3], func(b []byte) []byte { return b[:len(b)-7] }) }, 99, 100, 1},
		"the last header cut": {func(f files) { f.edit(f.segments[3], func(b []byte) []byte { return b[:len(b)-record+9] }) }, 99, 100, 1},
		"whole records cut":   {func(f files) { f.edit(f.segments[3], func(b []byte) []byte { return b[:len(b)-3*record] }) }, 97, 100, 3},
		"a bit of a payload":  {func(f files) { f.edit(f.segments[1], flip("m30 ", 100)) }, 30, 31, 1},
		"a bit of an id":      {func(f files) { f.edit(f.segments[1], flip("m30 ", -20)) }, 30, 31, 1},
		"a bit of the magic":  {func(f files) { f.edit(f.segments[1], flip("m30 ", toHeader)) }, 30, 31, 1},
		"a bit of a mark":     {func(f files) { f.edit(f.segments[1], flip("m30 ", toHeader+3)) }, 0, 0, 0},
		"a bit of a length":   {func(f files) { f.edit(f.segments[1], flip("m30 ", toHeader+6)) }, 30, 31, 1},
		"a bit of a number":   {func(f files) { f.edit(f.segments[0], flip("m0 ", toHeader+8)) }, 0, 1, 1},
		"zeros over the tail": {func(f files) { f.edit(f.segments[3], func(b []byte) []byte { clear(b[len(b)-2*record:]); return b }) }, 98, 100, 2},
		"zeros after the tail": {func(f files) {
			f.edit(f.segments[3], func(b []byte) []byte { return append(b, make([]byte, 1<<20)...) })
		}, 0, 0, 1},
		"the oldest segment gone": {func(f files) { f.remove(f.segments[0]) }, 0, 25, 25},
		"a middle segment gone":   {func(f files) { f.remove(f.segments[2]) }, 50, 75, 25},
		"the newest segment gone": {func(f files) { f.remove(f.segments[3]) }, 75, 100, 25},
		"an empty segment":        {func(f files) { f.edit(f.segments[1], func([]byte) []byte { return nil }) }, 25, 50, 25},
		"the cursor gone":         {func(f files) { f.remove(f.cursor) }, 0, 0, 1},
		"an empty cursor":         {func(f files) { f.edit(f.cursor, func([]byte) []byte { return nil }) }, 0, 0, 1},
		"a bit of the cursor":     {func(f files) { f.edit(f.cursor, func(b []byte) []byte { b[16] ^= 0x40; return b }) }, 0, 0, 1},
		"the owner file gone":     {func(f files) { f.remove(filepath.Join(f.dir, "spool.v1")) }, 0, 0, 1},
		"a bit of the owner":      {func(f files) { f.edit(filepath.Join(f.dir, "spool.v1"), flip("RocketMQ", 1)) }, 0, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
				r.dir = spool.Path(dir)
				r.crashBrokers()
				for part := range slices.Chunk(payloads, 25) {
					r.start()
					r.spool("orders", texts("k", part...)...)
				}
				r.Stop()
				segments, _ := filepath.Glob(filepath.Join(dir, "*.log.v1"))
				cursors, _ := filepath.Glob(filepath.Join(dir, "*.cursor.v1"))
				c.damage(files{t, dir, segments, cursors[0]})

				r.start()
				r.spool("orders", texts("k", "new")...)
				r.startBrokers()
				r.settle()
				r.expectPayloads("orders", slices.Concat(payloads[:c.lostFrom], payloads[c.lostTo:], []string{"new"})...)
				if got := r.Spool.Stats().Damaged; got != c.counted || r.Logged("the spool is damaged") != (got > 0) {
					t.Errorf("it counts %d as damaged, want %d", got, c.counted)
				}
				r.start()
				r.settle()
				if left, _ := os.ReadDir(dir); len(left) != 1 || r.Spool.Stats().Damaged != 0 {
					t.Errorf("afterwards it has the files %v, and %+v", left, r.Spool.Stats())
				}
			})
		})
	}
}

func TestABadBlockLosesItsRecordsOnlyIfItStaysBad(t *testing.T) {
	payloads := numbered("m", 40, 950) // Each record takes 1 KiB.
	for name, c := range map[string]struct {
		file             string
		from             int64
		lasts            time.Duration
		diskDead         bool
		lostFrom, lostTo int
	}{
		"in the middle":         {file: ".log", from: 8 << 10, lasts: time.Hour, lostFrom: 8, lostTo: 12},
		"at the end":            {file: ".log", from: 36 << 10, lasts: time.Hour, lostFrom: 36, lostTo: 40},
		"at the end, a while":   {file: ".log", from: 36 << 10, lasts: 30 * time.Second},
		"on a disk that is off": {file: ".log", from: 8 << 10, lasts: time.Hour, diskDead: true},
		"in the cursor":         {file: ".cursor", lasts: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, testcluster.Config{}, func(_ *testing.T, r *rig) {
				r.crashBrokers()
				r.start()
				r.spool("orders", texts("k", payloads...)...)
				r.disk = r.disk.CutPower()
				began := time.Now()
				r.disk.Intercept(func(s faultydisk.Step) faultydisk.Fault {
					bad := s.Op == "read" && strings.Contains(s.Name, c.file) && s.From < c.from+4<<10 && s.To > c.from
					if time.Since(began) < c.lasts && (bad || c.diskDead && time.Since(began) > 0) {
						return faultydisk.Fail
					}
					return faultydisk.None
				})
				r.start()
				r.spool("orders", texts("k", "new")...)
				r.world.Pass(time.Millisecond)
				r.startBrokers()
				if r.world.Pass(2 * time.Minute); c.diskDead {
					r.world.Pass(time.Hour)
				}
				r.expectPayloads("orders", slices.Concat(payloads[:c.lostFrom], payloads[c.lostTo:], []string{"new"})...)
				if counted := r.Spool.Stats().Damaged; counted < int64(c.lostTo-c.lostFrom) {
					t.Errorf("it counts %d as damaged", counted)
				}
			})
		})
	}
}

func TestAPayloadThatLooksLikeRecordsIsNotTakenForThem(t *testing.T) {
	dir := t.TempDir()
	run(t, testcluster.Config{}, func(_ *testing.T, r *rig) {
		r.dir = spool.Path(dir)
		r.crashBrokers()
		r.start()
		r.spool("logs", texts("k", numbered("inner", 5, 0)...)...)
		inner, _ := filepath.Glob(filepath.Join(dir, "logs.*.log.v1"))
		files{t: t}.edit(inner[0], func(data []byte) []byte {
			r.spool("orders", texts("k", "outer"+string(data), "next")...)
			return data
		})
		r.Stop()
		outer, _ := filepath.Glob(filepath.Join(dir, "orders.*.log.v1"))
		files{t: t}.edit(outer[0], func(data []byte) []byte { data[0]++; return data })
		r.start()
		r.startBrokers()
		r.settle()
		r.expectPayloads("orders", "next")
	})
}

func TestTopicsWhoseNamesAreAwkwardForFilesStayApart(t *testing.T) {
	dir := t.TempDir()
	run(t, testcluster.Config{}, func(t *testing.T, r *rig) {
		r.dir = spool.Path(dir)
		topics := []string{"Orders", "orders", "a|b", "a%7Cb", "-x", strings.Repeat("n", 127)}
		r.crashBrokers()
		r.start()
		for _, topic := range topics {
			r.world.CreateTopic(topic, 1)
			r.spool(topic, texts("", topic)...)
		}
		r.world.CreateTopic(strings.Repeat("|", 127), 1)
		expectRefusal(t, r.try(strings.Repeat("|", 127), texts("", "x")...)[0], producerpool.NotStored, "invalid_request")
		r.start()
		r.startBrokers()
		r.settle()
		for _, topic := range topics {
			r.expectPayloads(topic, topic)
		}
	})
}
