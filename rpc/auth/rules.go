package auth

const (
	taskHub = "/TaskHubSidecarService/"
	admin   = "/perdure.admin.v1.AdminService/"
	pubSub  = "/perdure.admin.v1.PubSubService/"
)

// rules gives the action of every procedure. One that is missing is refused, even when authentication is off.
var rules = map[string]Action{
	taskHub + "Hello": Greet,

	taskHub + "GetInstance":               Read,
	taskHub + "WaitForInstanceStart":      Read,
	taskHub + "WaitForInstanceCompletion": Read,
	taskHub + "QueryInstances":            Read,
	taskHub + "ListInstanceIds":           Read,
	taskHub + "GetEntity":                 Read,
	taskHub + "QueryEntities":             Read,
	taskHub + "StreamInstanceHistory":     Replay,

	taskHub + "GetWorkItems":                    Work,
	taskHub + "CompleteActivityTask":            Work,
	taskHub + "CompleteOrchestratorTask":        Work,
	taskHub + "CompleteEntityTask":              Work,
	taskHub + "AbandonTaskActivityWorkItem":     Work,
	taskHub + "AbandonTaskOrchestratorWorkItem": Work,
	taskHub + "AbandonTaskEntityWorkItem":       Work,

	taskHub + "StartInstance":                         Write,
	taskHub + "RewindInstance":                        Write,
	taskHub + "RestartInstance":                       Write,
	taskHub + "RaiseEvent":                            Write,
	taskHub + "TerminateInstance":                     Write,
	taskHub + "SuspendInstance":                       Write,
	taskHub + "ResumeInstance":                        Write,
	taskHub + "PurgeInstances":                        Write,
	taskHub + "SignalEntity":                          Write,
	taskHub + "CleanEntityStorage":                    Write,
	taskHub + "SkipGracefulOrchestrationTerminations": Write,

	// Deleting a hub deletes its queues, and no data role may manage those.
	taskHub + "CreateTaskHub": Manage,
	taskHub + "DeleteTaskHub": Manage,

	admin + "GetStatus":     Observe,
	admin + "RemoveNode":    Manage,
	admin + "SplitShard":    Manage,
	admin + "Backup":        Manage,
	admin + "ConfirmBackup": Manage,

	// The lists show only what the caller may observe.
	admin + "GetCaller":      Identify,
	admin + "GetChange":      Identify,
	admin + "ListSchedulers": Identify,
	admin + "ListHubs":       Identify,

	admin + "GetScheduler":  Observe,
	admin + "GetHub":        Observe,
	admin + "GetBacklog":    Observe,
	admin + "ListWorkers":   Observe,
	admin + "GetQueueRates": Observe,
	admin + "GetLoad":       Observe,
	admin + "GetTaskUsage":  Observe,

	admin + "SetScheduler":    Manage,
	admin + "DeleteScheduler": Manage,
	admin + "CreateHub":       Manage,
	admin + "UpdateHub":       Manage,
	admin + "DeleteHub":       Manage,
	admin + "SetQueue":        Manage,
	admin + "DeleteQueue":     Manage,
	admin + "RevokeToken":     Manage,
	admin + "ListRevocations": Manage,

	admin + "ListInstances":   Read,
	admin + "GetInstance":     Read,
	admin + "GetHistory":      Read,
	admin + "ExplainInstance": Read,
	admin + "ListEntities":    Read,
	admin + "GetEntity":       Read,
	admin + "CountInstances":  Read,
	admin + "GetJob":          Read,
	admin + "ListJobs":        Read,
	admin + "GetCron":         Read,
	admin + "ListCrons":       Read,

	admin + "ListAudit":         Audit,
	admin + "SetAuditRetention": Manage,

	admin + "CreateJob":       Write,
	admin + "ConfirmJob":      Write,
	admin + "CancelJob":       Write,
	admin + "SetCron":         Write,
	admin + "RunCron":         Write,
	admin + "DeleteCron":      Write,
	admin + "StartInstance":   Write,
	admin + "RaiseEvent":      Write,
	admin + "SteerInstance":   Write,
	admin + "RestartInstance": Write,
	admin + "PurgeInstances":  Write,
	admin + "SignalEntity":    Write,

	pubSub + "GetPubSub":           Observe,
	pubSub + "ListPubSubs":         Observe,
	pubSub + "GetPubSubUsage":      Observe,
	pubSub + "GetPrices":           Observe,
	pubSub + "CreatePubSub":        Manage,
	pubSub + "UpdatePubSub":        Manage,
	pubSub + "DeletePubSub":        Manage,
	pubSub + "GetPubSubKeys":       Manage,
	pubSub + "RegeneratePubSubKey": Manage,
	pubSub + "GetTraceToken":       Manage,
	pubSub + "RecordPubSubUsage":   Manage,
	pubSub + "UpdatePrices":        Manage,
}
