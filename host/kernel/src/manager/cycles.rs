//! Finds the instances that wait for each other.

use std::collections::HashMap;

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::NodeFiltered;

/// In a larger knot only one member spells the cycle out, or status would grow as its square.
const SMALL_KNOT: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Node<'a> {
    Instance(&'a str),
    Service(&'a str),
}

/// Who waits for whom. A knot is a set of nodes that all wait for each other.
pub(super) struct Cycles<'a> {
    graph: DiGraph<Node<'a>, ()>,
    nodes: HashMap<Node<'a>, NodeIndex>,
    /// For each node, its knot's first instance and size.
    knots: Vec<(NodeIndex, usize)>,
}

impl<'a> Cycles<'a> {
    /// An instance waits for a service, and a service for the instances that would provide it.
    pub fn new(waits: impl Iterator<Item = [Node<'a>; 2]>) -> Self {
        let (mut graph, mut nodes) = (DiGraph::new(), HashMap::new());
        for wait in waits {
            let [from, to] =
                wait.map(|node| *nodes.entry(node).or_insert_with(|| graph.add_node(node)));
            graph.add_edge(from, to, ());
        }
        let mut knots = vec![Default::default(); graph.node_count()];
        for knot in kosaraju_scc(&graph) {
            let instances = knot.iter().filter(|node| matches!(graph[**node], Node::Instance(_)));
            let first = *instances.min().unwrap_or(&knot[0]);
            knot.iter().for_each(|node| knots[node.index()] = (first, knot.len()));
        }
        Self { graph, nodes, knots }
    }

    /// The shortest way from `id`, through a provider of `service`, back to `id`.
    pub fn describe(&self, id: &'a str, service: &'a str) -> Option<String> {
        let instance = *self.nodes.get(&Node::Instance(id))?;
        let service = *self.nodes.get(&Node::Service(service))?;
        let knot @ (first, size) = self.knots[instance.index()];
        let is_in_knot = |node: NodeIndex| self.knots[node.index()] == knot;
        let name = |node: NodeIndex| match self.graph[node] {
            Node::Instance(id) => Some(id),
            Node::Service(_) => None,
        };
        if !is_in_knot(service) {
            return None;
        }
        if size > SMALL_KNOT && instance != first {
            return Some(format!("see {}", name(first)?));
        }
        let knot = NodeFiltered::from_fn(&self.graph, is_in_knot);
        let (_, way) = astar(&knot, service, |node| node == instance, |_| 1, |_| 0)?;
        let ids: Vec<_> = [instance].into_iter().chain(way).filter_map(name).collect();
        Some(ids.join(" -> "))
    }
}
