// Nodes and their Raft groups. It needs no quorum, so it works when the other pages do not.
import { admin } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { table } from "../tables.js";
import { badge, card, guarded, heading, none, notice } from "../widgets.js";

/** @param {api.GroupStatus} group @param {api.NodeStatus} node */
function replicaState(group, node) {
  const replica = group.replicas?.find((each) => each.node === node.name);
  if (!replica) {
    return none();
  }
  if (!replica.reachable) {
    return badge("bad", "Unreachable");
  }
  const role = group.leader === node.name ? badge("busy", "Leader") : badge("idle", replica.voter ? "Follower" : "Learner");
  return [role, replica.lag && h("span.small.faint", {}, ` ${count(replica.lag)} behind`)];
}

/** A replica that has restarted may have applied nothing until it has a leader. A zero would read as lost data. @param {api.GroupStatus} group */
function applied({ replicas = [] }) {
  const most = Math.max(0, ...replicas.map((replica) => Number(replica.applied ?? 0)));
  return most > 0 ? count(most) : none();
}

/** @param {string} [shard] */
function splitShard(shard) {
  const text = "Half of its instances move to a new shard while it goes on serving. Shards cannot be merged again.";
  ask({ title: `Split ${shard}`, verb: "Split", text }, async () => {
    const { split } = await admin("SplitShard", { shard });
    return `Splitting ${split?.from} into ${split?.to}.`;
  });
}

/** @returns {Loader} */
export function clusterPage() {
  return async () => {
    const status = await admin("GetStatus");
    const { groups = [], problems = [], levelHeldBackBy = [], level, split } = status;
    const nodes = (status.nodes ?? []).toSorted((a, b) => (a.name ?? "").localeCompare(b.name ?? "", "en", { numeric: true }));
    const health = () => (problems.length > 0 ? badge("bad", plural(problems.length, "problem")) : status.settled ? badge("good", "Healthy") : badge("warn", "Rebalancing"));
    /** @type {Column<api.GroupStatus>[]} */
    const replicas = nodes.map((node) => [node.name ?? "", (group) => replicaState(group, node)]);
    return () => [
      heading(["Cluster", health(), h("span.small.faint.when-stale", {}, "when last seen")], h("span.id.faint", {}, status.clusterId)),
      problems.length > 0 && notice("bad", problems.map((problem) => h("span.line", {}, problem))),
      levelHeldBackBy.length > 0 && notice("warn", `The feature level is held back by ${levelHeldBackBy.join(", ")}. Upgrade, start or remove each.`),
      split && notice("busy", h("strong", {}, `Splitting ${split.from} into ${split.to}: `), split.step),
      nodes.length > 0 && card("Nodes", level && h("span.faint", {}, `Feature level ${level}`), table(nodes, (node) => node.id, [
        ["Name", (node) => [node.name, node.name === status.node && h("span.faint", {}, " serves this page")], "wrap"],
        ["State", (node) => (!node.reachable ? badge("bad", "Unreachable") : node.leaving ? badge("warn", "Leaving") : badge("good", "Up"))],
        ["Release", (node) => [node.release ?? none(), node.level && h("span.faint", {}, ` · level ${node.level}`)], "wrap.wide"],
        ["Peer address", (node) => (node.peerAddress ? h("span.id", {}, node.peerAddress) : none())],
        ["Region", (node) => node.region ?? none()],
        ["Groups led", (node) => groups.filter((group) => group.leader === node.name).length, "number"],
      ])),
      groups.length > 0 && card("Groups", h("span.faint", {}, "Each is a Raft group. A replica that lags says by how many batches."), table(groups, (group) => group.name, [
        ["Group", (group) => [group.name, !group.leader && [" ", badge("bad", "No leader")]]],
        ...replicas,
        ["Term", (group) => (group.term ? count(group.term) : none()), "number"],
        ["Batches", applied, "number"],
        ["", ({ name }) => name?.startsWith("shard-") && !split && guarded("Split…", "manage", "", () => splitShard(name)), "number"],
      ])),
    ];
  };
}
