package cron

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

func micros(t testing.TB, text string) int64 {
	t.Helper()
	moment, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return moment.UnixMicro()
}

func create(spec, zone string, now int64) (Schedule, error) {
	return Changed(nil, &peerv1.CronChange{Name: "tick", Spec: &spec, TimeZone: &zone}, now, time.LoadLocation)
}

func TestDueTimes(t *testing.T) {
	for _, c := range []struct{ about, spec, zone, from, want string }{
		{"weekdays", "30 2 * * mon-FRI", "utc", "2027-01-01T02:30:00Z", "01-04 02:30Z, 01-05 02:30Z"},
		{"Sunday as 7", "0 0 * * 7", "", "2027-01-01T00:00:00Z", "01-03 00:00Z, 01-10 00:00Z"},
		{"a weekend", "0 0 * * SAT-SUN", "", "2027-01-01T00:00:00Z", "01-02 00:00Z, 01-03 00:00Z, 01-09 00:00Z"},
		{"a word", " @Daily\r\n", "Asia/Kolkata", "2027-01-01T00:00:00Z", "01-02 00:00+05:30, 01-03 00:00+05:30"},
		{"an interval", "@every  90m", "", "2027-01-01T00:07:00.5Z", "01-01 01:37Z, 01-01 03:07Z"},
		{"a leap day", "0 0 29 2 *", "America/New_York", "2040-12-31T12:00:00Z", "02-29 00:00-05:00"},
		{"a time that is skipped", "30 2 * * *", "Europe/Berlin", "2027-03-27T00:00:00Z", "03-27 02:30+01:00, 03-28 03:00+02:00, 03-29 02:30+02:00"},
		{"two that are skipped", "10,50 2,3 * * *", "Europe/Berlin", "2027-03-28T00:00:00Z", "03-28 03:00+02:00, 03-28 03:10+02:00"},
		{"a time that comes twice", "30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z", "10-31 02:30+02:00, 11-01 02:30+01:00"},
		{"from between the two", "30 2 * * *", "Europe/Berlin", "2027-10-31T02:10:00+01:00", "11-01 02:30+01:00"},
		{"every hour, in spring", "30 * * * *", "Europe/Berlin", "2027-03-28T00:00:00Z", "03-28 01:30+01:00, 03-28 03:30+02:00"},
		{"every hour, in autumn", "30 * * * *", "Europe/Berlin", "2027-10-31T00:00:00Z", "10-31 02:30+02:00, 10-31 02:30+01:00, 10-31 03:30+01:00"},
		{"a midnight that is skipped", "0 0 * * *", "America/Santiago", "2027-09-04T12:00:00Z", "09-05 01:00-03:00, 09-06 00:00-03:00"},
		{"a change of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2027-10-02T00:00:00Z", "10-03 02:30+11:00, 10-04 02:15+11:00"},
	} {
		s, err := create(c.spec, c.zone, micros(t, c.from))
		if err != nil {
			t.Fatalf("%s: %v", c.about, err)
		}
		zone, _ := time.LoadLocation(s.TimeZone)
		var got []string
		for next := s.Next; len(got) <= strings.Count(c.want, ","); next = s.Times.Next(next) {
			got = append(got, time.UnixMicro(next).In(zone).Format("01-02 15:04Z07:00"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: %q is due at %v, want %s", c.about, c.spec, got, c.want)
		}
	}
}

func TestADailyScheduleIsDueOnceOnEveryDayInEveryZone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range []string{"Europe/London", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Chatham"} {
		zone, _ := time.LoadLocation(name)
		for _, spec := range []string{"0 0 * * *", "30 0 * * *", "0 1 * * *", "59 1 * * *", "0 2 * * *", "50 2 * * *", "0 3 * * *"} {
			day := time.Date(2027+random.IntN(30), 1, 1, 12, 0, 0, 0, zone)
			s, _ := create(spec, name, day.UnixMicro())
			first, last := s.Next, int64(0)
			for next, days := first, 1; days <= 1500; next, days = s.Times.Next(next), days+1 {
				if got, want := time.UnixMicro(next).In(zone), day.AddDate(0, 0, days); got.YearDay() != want.YearDay() {
					t.Fatalf("%q in %s is due at %v, want the day of %v", spec, name, got, want)
				}
				last = next
			}
			if got := s.Times.Last(first, last+random.Int64N(3600*second)); got != last {
				t.Errorf("the last due time of %q in %s is %d, want %d", spec, name, got, last)
			}
		}
	}
}

func TestABadScheduleIsRefusedWithItsCause(t *testing.T) {
	for _, c := range []struct{ spec, zone, want string }{
		{"", "", "cannot be read"},
		{"* * * *", "", "expected exactly 5 fields"},
		{"0 0 * * * *", "", "expected exactly 5 fields"},
		{"61 * * * *", "", "above maximum (59)"},
		{"0 0 * * 8", "", "above maximum"},
		{"*/90 * * * *", "", "longer than its field"},
		{"0 0 30 2 *", "", "never comes due"},
		{"0 0 31 4,6 *", "Europe/Berlin", "never comes due"},
		{"@every 0s", "", "whole seconds"},
		{"@every 1500ms", "", "whole seconds"},
		{"@every 1d", "", "such as 10s, 90m or 24h"},
		{"TZ=UTC", "", "setting of its own"},
		{"@daily", "Europe/Berlln", "no time zone"},
	} {
		if _, err := create(c.spec, c.zone, micros(t, "2027-01-01T00:00:00Z")); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q in %q gave %v, want %q", c.spec, c.zone, err, c.want)
		}
	}
}

func FuzzSpec(f *testing.F) {
	for _, spec := range []string{"*/5 1-3,9 ? jan MON", "@every 1h", "@yearly", ", , , , ,", "0 0 30 2 *"} {
		f.Add(spec, uint32(1_800_000_000))
	}
	f.Fuzz(func(t *testing.T, spec string, seconds uint32) {
		now := int64(seconds) * second
		if s, err := create(spec, "Europe/Berlin", now); err == nil && s.Next <= now {
			t.Errorf("%q is next due at %d, which is not after %d", spec, s.Next, now)
		}
	})
}
