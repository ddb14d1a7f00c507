package upgrade

// A state is one way in which work can stand when an upgrade begins.
type state struct {
	name string
	// enter puts work into the state, on the released server.
	enter func(s *site)
	// holds returns nil if the work is in the state. It is asked after each restart, and after each restore.
	holds func(s *site) error
	// finish takes the work to its end, on the new server, and checks the result. It runs once on each site.
	finish func(s *site)
}

// everyState is the list to extend when the server learns to store something new.
func everyState() []state {
	return []state{
		pending(),
		activityInHand(),
		activityQueued(),
		waitingForEvent(),
		waitingForChild(),
		familyToTerminate(),
		childrenOfEarlierRounds(),
		suspendedWithHeldEvents(),
		completed(),
		tagged(),
		failed(),
		terminated(),
		continuedAsNew(),

		entityWithState(),
		entityWithBacklog(),
		lockHeldAndAwaited(),

		pausedQueue(),
		limitedQueue(),
		pubSubWithUsage(),
		pubSubWithoutPublicHost(),

		// These come last, so that the first backup follows them closely.
		waitingForTimer(),
		scheduledForLater(),
		delayedSignal(),
	}
}
