//! What leaves a server besides its replies. These tests have a process of their own, for their global subscriber.

mod counters;
mod support;
mod traces;
mod webhook;
