//! The parts of a session, against a stand-in for the kernel and the controller.
