//! The built kernel programs, relocated for this kernel and its maps.

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use aya::maps::MapData;
use aya_obj::Object;
use aya_obj::btf::BtfFeatures;
use aya_obj::generated::{BPF_CALL, BPF_JMP, BPF_PSEUDO_KFUNC_CALL};
use guard_common::relay::{FIRST_KFUNC, KFUNCS};

use crate::Error;
use crate::bpf::{self, Target};
use crate::types::KernelTypes;

static BYTES: &[u8] = aya::include_bytes_aligned!("../object/guard.bpf.o");

pub struct Programs {
    object: Object,
    btf: OwnedFd,
    /// The sections of globals, which differ between the first copies and the spares.
    _globals: Vec<MapData>,
}

impl Programs {
    /// Makes the maps that `shared` lacks.
    pub fn new(
        types: &KernelTypes,
        spare: bool,
        shared: &mut HashMap<String, MapData>,
    ) -> Result<Self, Error> {
        let mut object = Object::parse(BYTES).map_err(Error::object)?;
        let (offsets, spare) = (types.offsets()?, u32::from(spare).to_ne_bytes());
        let globals =
            [("OFFSETS", (bytemuck::cast_slice(&offsets), true)), ("SPARE", (&spare[..], true))];
        object.patch_map_data(globals.into()).map_err(Error::object)?;
        let features = BtfFeatures::new(true, true, true, true, true, true, true, true);
        let btf = object.fixup_and_sanitize_btf(&features).map_err(Error::object)?;
        let btf = btf.ok_or_else(|| Error::object("it has no BTF"))?;
        let btf = bpf::load_btf(&btf.to_bytes()).map_err(Error::of_call("load BTF"))?;

        let definitions = std::mem::take(&mut object.maps);
        let (mut globals, mut relocations) = (Vec::new(), Vec::new());
        for (name, definition) in &definitions {
            let create = || MapData::create(definition.clone(), name, None);
            let map = if definition.data().is_empty() {
                if !shared.contains_key(name) {
                    shared.insert(name.clone(), create()?);
                }
                &shared[name]
            } else {
                let map = globals.push_mut(create()?);
                bpf::fill_and_freeze(map.fd().as_fd(), definition.data())
                    .map_err(Error::of_call("set the programs' globals"))?;
                map
            };
            relocations.push((name.as_str(), map.fd().as_fd().as_raw_fd(), definition));
        }
        let text: HashSet<usize> = object.functions.keys().map(|(section, _)| *section).collect();
        object.relocate_maps(relocations.into_iter(), &text).map_err(Error::object)?;
        object.relocate_calls(&text).map_err(Error::object)?;
        relocate_kfuncs(&mut object, types);
        Ok(Self { object, btf, _globals: globals })
    }

    pub fn load(&self, name: &str, target: Target) -> Result<OwnedFd, Error> {
        let program = self.object.programs.get(name);
        let function =
            program.and_then(|program| self.object.functions.get(&program.function_key()));
        let function =
            function.ok_or_else(|| Error::object(format!("it has no program {name}")))?;
        bpf::load_program(function, self.btf.as_fd(), target)
    }
}

/// A program that calls a function which this kernel lacks stays as it is, and cannot be loaded.
fn relocate_kfuncs(object: &mut Object, types: &KernelTypes) {
    let ids = KFUNCS.map(|name| types.id(name));
    for call in object.functions.values_mut().flat_map(|function| &mut function.instructions) {
        if u32::from(call.code) == BPF_JMP | BPF_CALL
            && call.src_reg() == 0
            && let Some(index) = (call.imm as usize).checked_sub(FIRST_KFUNC)
            && let Some(Some(id)) = ids.get(index)
        {
            call.imm = id.cast_signed();
            call.set_src_reg(BPF_PSEUDO_KFUNC_CALL as u8);
        }
    }
}
