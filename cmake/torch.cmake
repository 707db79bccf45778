# limpid::torch, which gives <torch/torch.h>. libtorch's other headers that programs name all lead
# to that one. They are installed in a folder of their own, so that they never hide a real libtorch.

set(torch_headers
  ATen/ATen.h ATen/Parallel.h ATen/Tensor.h c10/core/InferenceMode.h c10/util/Exception.h
  c10/util/irange.h)
foreach(name
    all arg autograd cuda data enum nn optim ordered_dict script serialize types utils
    data/dataloader data/datasets data/datasets/base data/datasets/mnist data/example
    data/samplers data/transforms nn/cloneable nn/functional nn/init nn/module nn/modules
    nn/modules/batchnorm nn/modules/container/sequential nn/modules/conv nn/modules/linear
    nn/options nn/pimpl nn/utils optim/adagrad optim/adam optim/adamw optim/lbfgs optim/optimizer
    optim/rmsprop optim/sgd optim/schedulers/lr_scheduler optim/schedulers/step_lr
    optim/schedulers/reduce_on_plateau_scheduler serialize/archive)
  list(APPEND torch_headers torch/${name}.h)
endforeach()

set(torch_folder ${PROJECT_BINARY_DIR}/libtorch)
foreach(header IN LISTS torch_headers)
  file(CONFIGURE OUTPUT ${torch_folder}/${header} CONTENT "#include <torch/torch.h>\n")
endforeach()

add_library(limpid_torch INTERFACE)
add_library(limpid::torch ALIAS limpid_torch)
set_target_properties(limpid_torch PROPERTIES EXPORT_NAME torch)
target_link_libraries(limpid_torch INTERFACE limpid)
target_include_directories(limpid_torch INTERFACE $<BUILD_INTERFACE:${torch_folder}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/limpid/libtorch>)
