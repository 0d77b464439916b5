//! The integration tests, filed by behaviour. They are one binary, so that they link once.
//! `scripts/test` installs the servers that they start, and builds the examples that they run.

#[macro_use]
mod support;

mod answers;
mod arguments;
mod audit;
mod browser;
mod building;
mod calls;
mod changes;
mod confirmations;
mod context;
mod differential;
mod duplicates;
mod encryption;
mod endings;
mod events;
mod failovers;
mod faults;
mod fixtures;
mod forgetting;
mod forms;
mod fuzz;
mod grants;
mod guards;
mod http;
mod jwt;
mod kit;
mod leases;
mod legacy;
mod limits;
mod lists;
mod manual;
mod operators;
mod orders;
mod pages;
mod policy;
mod processes;
mod raw;
mod reads;
mod redis_faults;
mod redis_topologies;
mod repeats;
mod replay;
mod reviews;
mod schemas;
mod steps;
mod stuck;
mod tasks;
mod tokens;
mod ttls;
mod upgrade;
mod upstream;
mod urls;
mod wire;
