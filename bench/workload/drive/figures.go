package drive

import "slices"

// Figures are the results of one measurement. Those that its plan left out are zero.
type Figures struct {
	// Rate is the peak, in orchestrations a second.
	Rate float64
	// CPUMillis is the server's CPU for each at that rate, and DatabaseMillis is its database's part.
	CPUMillis, DatabaseMillis float64
	// AloneMillis is the median with one in flight.
	AloneMillis float64
	// SlowSteps is the same when each step takes over 1 ms, and SlowAnswers when every answer from the worker does.
	SlowSteps, SlowAnswers Slowed
	// HalfP99Millis and NearPeakP99Millis are p99 at half and at 90% of the peak rate.
	HalfP99Millis, NearPeakP99Millis float64
}

// Slowed is the median with one in flight and a slow worker, and the time that the worker itself took of each on average.
type Slowed struct{ MedianMillis, WorkerMillis float64 }

// ServerMillis is what remains without the worker's own time.
func (s Slowed) ServerMillis() float64 { return s.MedianMillis - s.WorkerMillis }

// Median returns the median of each figure over one run or more.
func Median(runs []Figures) (median Figures) {
	for i, figure := range median.all() {
		values := make([]float64, len(runs))
		for n := range runs {
			values[n] = *runs[n].all()[i]
		}
		slices.Sort(values)
		*figure = values[len(values)/2]
	}
	return median
}

func (f *Figures) all() []*float64 {
	return []*float64{
		&f.Rate, &f.CPUMillis, &f.DatabaseMillis, &f.AloneMillis, &f.HalfP99Millis, &f.NearPeakP99Millis,
		&f.SlowSteps.MedianMillis, &f.SlowSteps.WorkerMillis, &f.SlowAnswers.MedianMillis, &f.SlowAnswers.WorkerMillis,
	}
}
