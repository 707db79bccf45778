#include <limpid/limpid.h>

#include <interop/pt2/writer.h>

namespace limpid::test {
namespace {

Pt2Writer linear() {
  return Pt2Writer()
      .parameter("weight", tensor({1.0, 2.0, 3.0, 4.0}).view({2, 2}))
      .parameter("bias", tensor({0.5, -0.5}))
      .input("x", {"s0", "2"})
      .range("s0", 2, 64)
      .graph(R"(
        y = aten.linear input=x weight=weight bias=bias
        z = aten.relu_ self=y
        return z)");
}

// total[0] += x.sum(0); calls += 1; x.neg_()
Pt2Writer writer_of_state() {
  return Pt2Writer()
      .buffer("total", zeros({2, 2}))
      .buffer("calls", zeros({}))
      .input("x", {"s0", "2"});
}

Pt2Writer in_place() {
  return writer_of_state().graph(R"(
        row = aten.select.int self=total dim=0 index=0
        sum = aten.sum.dim_IntList self=x dim=[0]
        a = aten.add_.Tensor self=row other=sum
        b = aten.add_.Tensor self=calls other=1
        c = aten.neg_ self=x
        y = aten.mul.Tensor self=total other=b
        return y)");
}

Pt2Writer decomposed() {
  return writer_of_state().graph(R"(
        row = aten.select.int self=total dim=0 index=0
        sum = aten.sum.dim_IntList self=x dim=[0]
        a = aten.add.Tensor self=row other=sum
        whole = aten.select_scatter self=total src=a dim=0 index=0
        b = aten.add.Tensor self=calls other=1
        c = aten.neg self=x
        y = aten.mul.Tensor self=whole other=b
        return total<-whole calls<-b x<-c y)");
}

Pt2Writer sizes() {
  return Pt2Writer()
      .input("x", {"Mul(Integer(2), Symbol('s0', positive=True, integer=True))"})
      .input("masks_0", {"s1"})
      .input("y", {"s1"})
      .range("s0", 2, 5)
      .guard("(L['x'].size()[0] // 2) != torch.sym_max(3, (-1) + L['masks'][0].size()[0])")
      .graph(R"(
        #n = aten.sym_size.int self=x dim=0
        #half = _operator.floordiv a=#n b=2
        pairs = aten.view self=x size=[#half,2]
        scaled = aten.mul.Tensor self=pairs other=#half
        return scaled #half)");
}

Pt2Writer control_flow() {
  return Pt2Writer()
      .input("x", {"s0"})
      .constant("zero", zeros({}))
      .subgraph("double", {"a", "#n"}, "b = aten.mul.Tensor self=a other=2\n return b")
      .subgraph("shift", {"a", "#n"}, "b = aten.add.Tensor self=a other=#n\n return b")
      .subgraph("is_small", {"a"},
                "b = aten.sum self=a\n c = aten.lt.Scalar self=b other=20\n return c")
      .subgraph("grow", {"a"},
                "b = aten.abs self=a\n c = aten.add.Tensor self=b other=4\n return c")
      .subgraph("add", {"a", "b"},
                "c = aten.add.Tensor self=a other=b\n d = aten.clone self=c\n return c d")
      .graph(R"(
        #n = aten.sym_size.int self=x dim=0
        #is_long = _operator.gt a=#n b=2
        by_size = higher_order.cond #is_long @double @shift [x,#n]
        sum = aten.sum self=x
        is_positive = aten.gt.Scalar self=sum other=0
        by_value = higher_order.cond is_positive @double @shift [x,#n]
        grown = higher_order.while_loop @is_small @grow [x] []
        last sums = higher_order.scan @add [zero] [x] []
        mapped = higher_order.map_impl @shift [x] [#n]
        return by_size by_value grown last sums mapped)");
}

Pt2Writer regions() {
  return Pt2Writer()
      .parameter("weight", full({2, 2}, 1.001))
      .input("x", {"1", "2"})
      .was("product", zeros({1, 2}, kBFloat16))
      .was("sum", zeros({1, 2}))
      .subgraph("low", {"a", "w"}, R"(
        product = aten.mm self=a mat2=w
        sum = aten.add.Tensor self=product other=a
        return product sum)")
      .subgraph("frozen", {"w"}, "b = aten.neg self=w\n return b")
      .graph(R"(
        p s = higher_order.wrap_with_autocast 'cpu' {"as_scalar_type":13} True False @low x weight
        n = higher_order.wrap_with_set_grad_enabled False @frozen weight
        return p s n)");
}

Pt2Writer plain_arguments() {
  return Pt2Writer()
      .input("x", {"2"})
      .fixed_input("scale", "2.0")
      .integer_input("steps", "s0")
      .range("s0", 0, 9)
      .graph(R"(
        y = aten.add.Tensor self=x other=#steps alpha=2.0
        #more = _operator.add a=#steps b=1
        return y #more None)");
}

}  // namespace

const std::map<std::string, Pt2Writer>& sample_pt2_programs() {
  static const std::map<std::string, Pt2Writer> programs{{"linear", linear()},
                                                         {"in_place", in_place()},
                                                         {"decomposed", decomposed()},
                                                         {"sizes", sizes()},
                                                         {"control_flow", control_flow()},
                                                         {"regions", regions()},
                                                         {"plain_arguments", plain_arguments()}};
  return programs;
}

}  // namespace limpid::test
