// The types that the pages share. The messages' types are generated, in api.d.ts.

type Child = Node | string | number | false | null | undefined | Child[];

/** One address of a page. The signal fires when the address changes. */
interface Visit { hub: string; params: URLSearchParams; signal: AbortSignal }
/** Fetches a page's data, again and again, and returns a function that draws it. */
type Loader = () => Promise<() => Child>;
type Action = "manage" | "observe" | "read" | "write";
type Tone = "good" | "bad" | "warn" | "busy" | "idle";
type Column<Row> = [title: string, cell: (row: Row) => Child, classes?: string];

type Instance = api.OrchestrationState;
type Lane = api.GetBacklogResponse_Lane;

type Intersection<Union> = (Union extends unknown ? (each: Union) => void : never) extends (all: infer All) => void ? All : never;
type EventKind = Exclude<keyof api.HistoryEvent, "eventId" | "timestamp">;
/** The fields of every kind of history event together. */
type EventBody = Intersection<NonNullable<api.HistoryEvent[EventKind]>>;

/** The live trace's frames have no schema. */
interface TraceEvent {
  time: string; eventName: string; message?: string; hub?: string; connectionId?: string; userId?: string; method?: string; path?: string; status?: number;
}
