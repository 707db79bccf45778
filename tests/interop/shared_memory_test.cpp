#include <limpid/interop/dlpack.h>
#include <limpid/interop/eigen.h>

#include <support/matchers.h>

#include <dlpack/dlpack.h>

#ifndef DLPACK_MAJOR_VERSION  // As a dlpack.h of version 1 has it.
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace limpid::test {
namespace {

// Six floats as another library would hand them over.
struct Foreign {
  float elements[6]{0, 1, 2, 3, 4, 5};
  int64_t shape[2]{2, 2}, strides[2]{1, 3};
  int deletions = 0;
  DLManagedTensor managed{
      {elements, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, sizeof(float)},
      this,
      [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; }};
  DLManagedTensorVersioned versioned{
      {1, 3},
      this,
      [](DLManagedTensorVersioned* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; },
      0,
      managed.dl_tensor};
};

TEST(DLPack, ImportKeepsStridesAndOffsetAndIsDeletedOnceWithItsLastView) {
  Foreign foreign;
  {
    const Tensor row = from_dlpack(&foreign.managed)[1];
    EXPECT_THAT(row, HasValues({2, 5}));
    row.neg_();
    EXPECT_EQ(foreign.deletions, 0);
  }
  EXPECT_EQ(foreign.deletions, 1);
  EXPECT_THAT(foreign.elements, ElementsAre(0, 1, -2, 3, 4, -5));
}

TEST(DLPack, ImportNeedsNeitherStridesNorADeleter) {
  Foreign foreign;
  foreign.managed.dl_tensor.strides = nullptr;
  foreign.managed.deleter = nullptr;
  EXPECT_THAT(from_dlpack(&foreign.managed), HasValues({1, 2, 3, 4}));
}

TEST(DLPack, RefusedImportStaysTheCallers) {
  const std::pair<void (*)(DLTensor&), const char*> cases[]{
      {[](DLTensor& t) { t.device.device_type = kDLCUDA; }, "the CPU's memory"},
      {[](DLTensor& t) { t.dtype.code = kDLUInt; }, "lacks the dtype uint32"},
      {[](DLTensor& t) { t.dtype.lanes = 4; }, "one lane"},
      {[](DLTensor& t) { t.ndim = -1; }, "0 to 64 dimensions"},
      {[](DLTensor& t) { t.shape[0] = -1; }, "sizes that are not negative"},
      {[](DLTensor& t) { t.strides[0] = -1; }, "strides that are not negative"},
      {[](DLTensor& t) { t.byte_offset = 1; }, "aligned"},
      {[](DLTensor& t) { t.data = nullptr; }, "null pointer"}};
  for (const auto& [change, cause] : cases) {
    Foreign foreign;
    change(foreign.managed.dl_tensor);
    const std::string message = refusal([&] { from_dlpack(&foreign.managed); });
    EXPECT_THAT(message, ::testing::StartsWith("from_dlpack: "));
    EXPECT_THAT(message, HasSubstr(cause));
    EXPECT_EQ(foreign.deletions, 0);
  }
}

TEST(DLPack, EveryDTypeAndLayoutComesBackOnTheSameMemory) {
  for (const DType dtype : kAllDTypes) {
    const Tensor x = zeros({2, 3}, dtype);
    for (const Tensor& out : {x.t(), x[1][2], x[0].expand({4, 3}), x.slice(1, 0, 0)}) {
      const Tensor back = from_dlpack(to_dlpack(out));
      EXPECT_EQ(back.dtype(), dtype);
      EXPECT_EQ(back.sizes(), out.sizes());
      EXPECT_EQ(back.strides(), out.strides());
    }
    from_dlpack(to_dlpack(x.select(1, 1))).fill_(1);
    EXPECT_THAT(x, HasValues({0, 1, 0, 0, 1, 0}));
  }
}

TEST(DLPack, ExportOutlivesTheTensorAndItsResizing) {
  for (const int64_t size : {2, 1000}) {
    Tensor x = full({size}, 7.0);
    const Tensor exported = from_dlpack(to_dlpack(x));
    x.resize_({100 * size});
    x = Tensor();
    const Tensor successor = zeros({size});  // Would get the memory, had it been freed.
    EXPECT_THAT(exported.slice(0, 0, 2), HasValues({7, 7}));
  }
}

TEST(DLPack, VersionedStructSharesMemoryBothWays) {
  const Tensor x = zeros({2, 3});
  DLManagedTensorVersioned* exported = to_dlpack_versioned(x.select(1, 1));
  EXPECT_EQ(exported->version.major, 1);
  EXPECT_EQ(exported->flags, 0);
  EXPECT_EQ(exported->dl_tensor.strides[0], 3);
  from_dlpack(exported).fill_(1);
  EXPECT_THAT(x, HasValues({0, 1, 0, 0, 1, 0}));

  Foreign foreign;
  from_dlpack(&foreign.versioned).neg_();
  EXPECT_THAT(foreign.elements, ElementsAre(0, -1, -2, 3, -4, -5));
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, ReadOnlyMemoryIsNeverWritten) {
  Foreign foreign;
  foreign.versioned.flags = 1;
  const Tensor copy = from_dlpack(&foreign.versioned);
  EXPECT_EQ(foreign.deletions, 1);
  EXPECT_THAT(copy.neg_(), HasValues({-1, -4, -2, -5}));
  EXPECT_THAT(foreign.elements, ElementsAre(0, 1, 2, 3, 4, 5));

  const Tensor row = tensor({1.0, 2.0});
  DLManagedTensorVersioned* exported =
      to_dlpack_versioned(row.expand({int64_t{1} << 40, 2}), {.read_only = true});
  EXPECT_EQ(exported->flags, 1);
  EXPECT_THAT(from_dlpack(exported)[7].neg_(), HasValues({-1, -2}));
  EXPECT_THAT(row, HasValues({1, 2}));
}

TEST(DLPack, ReadOnlyExportWorksUnderAGuard) {
  const Tensor x = ones({100});
  const FunctionalizeGuard guard;
  EXPECT_THAT(from_dlpack(to_dlpack_versioned(x, {.read_only = true})).mul_(2).sum(),
              HasValues({200}));
}

TEST(DLPack, AnotherMajorVersionStaysTheCallers) {
  Foreign foreign;
  foreign.versioned.version.major = 2;
  EXPECT_EQ(refusal([&] { from_dlpack(&foreign.versioned); }),
            "from_dlpack: expected DLPack version 1, got 2.3");
  EXPECT_EQ(foreign.deletions, 0);
}

TEST(SharedMemory, IsSharedUnderAGuardToo) {
  const Tensor x = ones({2});
  const FunctionalizeGuard guard;
  from_dlpack(to_dlpack(x.add_(1))).mul_(2);
  to_eigen<float>(x)(0, 0) += 1;
  EXPECT_THAT(x * 2, HasValues({10, 8}));
}

TEST(ToEigen, KeepsStridesAndWritesThrough) {
  const Tensor x = arange(6, kFloat32).view({2, 3});
  EXPECT_EQ(to_eigen<const float>(x.t())(2, 1), 5);
  to_eigen<float>(x.select(1, 0)) = Eigen::Vector2f(-1, -2);
  to_eigen<float>(x.select(1, 1)) = to_eigen<float>(x.select(1, 2));
  EXPECT_THAT(x, HasValues({-1, 2, 2, -2, 5, 5}));
}

TEST(ToEigen, RefusesAnExpandedTensorWhichEigenRefWouldMisread) {
  const Tensor row = tensor({1.0, 2.0, 3.0});
  for (const Tensor& expanded : {row.expand({4, 3}), row.expand({4, 3}).t(), row[0].expand({5})}) {
    EXPECT_THAT(refusal([&] { to_eigen<const float>(expanded); }), HasSubstr("contiguous()"));
  }
  using Ref = Eigen::Ref<const Eigen::MatrixXf, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;
  EXPECT_EQ(Ref(to_eigen<const float>(row.as_strided({1, 3}, {0, 1}))).sum(), 6);
  EXPECT_EQ(Ref(to_eigen<const float>(row.as_strided({3, 1}, {1, 0}))).sum(), 6);
}

TEST(ToEigen, KeepsTheMemoryAlive) {
  const auto map = to_eigen<double>(full({30, 30}, 2, kFloat64));
  const Tensor successor = zeros({30, 30}, kFloat64);
  EXPECT_EQ(map.sum(), 1800);
}

TEST(ToEigen, RefusesAnotherDTypeOrRank) {
  EXPECT_EQ(refusal([] { to_eigen<double>(ones({2})); }),
            "to_eigen: expected a tensor of float64, got one of float32");
  EXPECT_THAT(refusal([] { to_eigen<float>(ones({1, 1, 1})); }), HasSubstr("1 or 2 dimensions"));
}

TEST(FromEigen, KeepsStridesAndWritesThrough) {
  Eigen::MatrixXf m{{0, 1, 2}, {3, 4, 5}};
  EXPECT_THAT(from_eigen(m).strides(), ElementsAre(1, 2));
  EXPECT_THAT(from_eigen(m.transpose()), HasValues({0, 3, 1, 4, 2, 5}));
  EXPECT_THAT(from_eigen(m.row(1)), HasValues({3, 4, 5}));
  EXPECT_THAT(from_eigen(m.row(1)).sizes(), ElementsAre(3));
  from_eigen(m.rightCols(2)).neg_();
  EXPECT_THAT(from_eigen(m), HasValues({0, -1, -2, 3, -4, -5}));
}

TEST(FromEigen, OwnsAMatrixThatIsMovedIn) {
  Eigen::ArrayXi array = Eigen::ArrayXi::Constant(3, 7);
  const int* memory = array.data();
  const Tensor moved = from_eigen(std::move(array)), fixed = from_eigen(Eigen::Vector2d(1, 2));
  EXPECT_EQ(moved.data_ptr<int>(), memory);
  EXPECT_THAT(moved, HasValues({7, 7, 7}));
  EXPECT_THAT(fixed, HasValues({1, 2}));
  EXPECT_THAT(from_eigen(Eigen::MatrixXf(0, 3)).sizes(), ElementsAre(0, 3));
}

}  // namespace
}  // namespace limpid::test
