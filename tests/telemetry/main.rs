//! What leaves a server besides its replies. These tests have a process of their own, for their global subscriber.
