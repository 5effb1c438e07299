//! The log, written from made-up events into temporary folders and read with the real binary.

mod faults;
mod queries;
mod replay;
mod report;
mod rig;
mod script;
mod verify;
