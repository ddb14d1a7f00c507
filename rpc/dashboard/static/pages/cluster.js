// Nodes and their Raft groups. It needs no quorum, so it works when the other pages do not.
import { admin } from "../api.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { badge, card, heading, none, notice, table } from "../widgets.js";

/** @param {Group} group @param {ClusterNode} node */
function seat(group, node) {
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

/** @returns {Loader} */
export function clusterPage() {
  return async () => {
    const { clusterId, node: self, nodes: listed = [], groups = [], problems = [], settled } = await admin("GetStatus");
    const nodes = listed.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    const health = problems.length > 0 ? badge("bad", plural(problems.length, "problem")) : settled ? badge("good", "Healthy") : badge("warn", "Rebalancing");
    const applied = (/** @type {Group} */ group) => count(Math.max(0, ...(group.replicas ?? []).map((replica) => Number(replica.applied ?? 0))));
    /** @type {[string, (group: Group) => Child][]} */
    const seats = nodes.map((node) => [node.name, (group) => seat(group, node)]);
    return () => [
      heading(["Cluster", health], h("span.id.faint", {}, clusterId)),
      problems.length > 0 && notice("bad", problems.map((problem) => h("span.line", {}, problem))),
      card("Nodes", false, table(nodes, (node) => node.id, [
        ["Name", (node) => [node.name, node.name === self && h("span.faint", {}, " serves this page")]],
        ["State", (node) => (!node.reachable ? badge("bad", "Unreachable") : node.leaving ? badge("warn", "Leaving") : badge("good", "Up"))],
        ["Peer address", (node) => (node.peerAddress ? h("span.id", {}, node.peerAddress) : none())],
        ["Region", (node) => node.region ?? none()],
        ["Groups led", (node) => groups.filter((group) => group.leader === node.name).length, "number"],
      ])),
      card("Groups", h("span.faint", {}, "Each is a Raft group. A replica that lags says by how many batches."), table(groups, (group) => group.name, [
        ["Group", (group) => [group.name, !group.leader && [" ", badge("bad", "No leader")]]],
        ...seats,
        ["Term", (group) => (group.term ? count(group.term) : none()), "number"],
        ["Batches", applied, "number"],
      ])),
    ];
  };
}
