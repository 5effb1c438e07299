//! The kernel programs. They know no rule: the controller fills the maps that they decide from.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "the BPF target has no stable read-modify-write atomics")]
#![expect(clippy::needless_borrows_for_generic_args, reason = "a copy would take scarce stack")]

/// Defines a program. aya has no `fmod_ret`, so every program lies in an `fentry` section and
/// the controller chooses the type when it loads it. The body returns whether to go on.
macro_rules! program {
    ($(#[$doc:meta])* fn $name:ident($arguments:pat_param) $body:block) => {
        $(#[$doc])*
        #[unsafe(no_mangle)]
        #[unsafe(link_section = concat!("fentry/", stringify!($name)))]
        extern "C" fn $name(context: *const u64) -> i64 {
            const EPERM: i64 = 1;
            #[inline(always)]
            fn body($arguments: $crate::kernel::Arguments) -> bool $body
            if body($crate::kernel::Arguments::new(context)) { 0 } else { -EPERM }
        }
    };
}

/// Defines a program of the root cgroup that can change the address in a socket's call. The body returns whether to go on.
macro_rules! address_program {
    ($(#[$doc:meta])* fn $name:ident($call:ident) $body:block) => {
        $(#[$doc])*
        #[unsafe(no_mangle)]
        #[unsafe(link_section = concat!("fentry/", stringify!($name)))]
        extern "C" fn $name(context: *mut u32) -> i64 {
            #[inline(always)]
            fn body($call: $crate::address_call::AddressCall) -> bool $body
            // The verifier must see that it is 0 or 1.
            ($crate::helpers::opaque(body($crate::address_call::AddressCall::new(context)).into()) & 1) as i64
        }
    };
}

/// Defines a function that the verifier checks once, and not again for each path that leads to it.
/// That keeps loading quick. The verifier then forgets what the arguments point to, so they
/// cannot be `Direct` views. Each argument after the session must be eight bytes long.
macro_rules! checked_once {
    (
        $(#[$doc:meta])*
        $visibility:vis fn $name:ident($session:ident: &Session $(, $argument:ident: $type:ty)* $(,)?)
        -> $result:ty $body:block
    ) => {
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name($session: &Session $(, $argument: $type)*) -> $result {
            #[repr(C)]
            #[derive(Clone, Copy)]
            struct Arguments { $($argument: $type),* }

            #[unsafe(no_mangle)]
            #[inline(never)]
            extern "C" fn $name(session: *const Session, arguments: *const Arguments) -> $result {
                // SAFETY: both come from references in the only caller.
                let given = unsafe { (session.as_ref(), arguments.as_ref()) };
                let (Some($session), Some(&Arguments { $($argument),* })) = given else {
                    return Default::default();
                };
                $body
            }
            $name($session, &Arguments { $($argument),* })
        }
    };
}

mod address_call;
mod bulk;
mod coverage;
mod exec;
mod fence;
mod files;
mod helpers;
mod kernel;
mod lookups;
mod maps;
mod network;
mod own_names;
mod places;
mod process;
mod quota;
mod redirects;
mod report;
mod secrets;
mod servers;
mod signals;
mod socket_views;
mod sockets;
mod strays;

#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier rejects any program that can get here.
    loop {}
}
