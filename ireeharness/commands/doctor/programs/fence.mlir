// Waits for a fence, which is signalled only if `signals` is not 0.
func.func @wait(%signals: i32) -> i32 {
  %first = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %forever = arith.constant -1 : i32
  %device = hal.devices.get %first : !hal.device
  %fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  %asked = arith.cmpi ne, %signals, %zero : i32
  scf.if %asked {
    hal.fence.signal<%fence : !hal.fence>
  }
  // In the generic form, as older releases' own syntax for it has no flags.
  %status = "hal.fence.await"(%forever, %fence) {flags = 0 : i64} : (i32, !hal.fence) -> i32
  return %status : i32
}
