import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.sdk.util.construction.PTransformTranslation;
import org.apache.beam.sdk.util.construction.graph.ExecutableStage;
import org.apache.beam.sdk.util.construction.graph.GreedyPipelineFuser;
import org.apache.beam.sdk.util.construction.graph.ProtoOverrides;
import org.apache.beam.sdk.util.construction.graph.SplittableParDoExpander;
import org.apache.beam.sdk.util.construction.graph.TrivialNativeTransformExpander;

/**
 * Fuses graphs into stages, as Flink's job server does when a job is submitted.
 *
 * <p>Each line of input names a file with a graph. The file is replaced by the fused graph, and the answer is a line
 * that says "fused", or else gives the fuser's reason.
 */
public class Fuse {
  // Flink also runs Reshuffle itself, by a plug-in of its runner's jar. Here its GroupByKey ends the stage instead.
  static final Set<String> RUN_BY_FLINK_ITSELF = Set.of(
      ExecutableStage.URN,
      PTransformTranslation.FLATTEN_TRANSFORM_URN,
      PTransformTranslation.GROUP_BY_KEY_TRANSFORM_URN,
      PTransformTranslation.IMPULSE_TRANSFORM_URN);

  public static void main(String[] arguments) throws Exception {
    var requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      Path file = Path.of(line);
      try {
        Files.write(file, fuse(RunnerApi.Pipeline.parseFrom(Files.readAllBytes(file))).toByteArray());
        System.out.println("fused");
      } catch (RuntimeException refusal) {
        System.out.println(refusal.toString().replace('\n', ' '));
      }
    }
  }

  static RunnerApi.Pipeline fuse(RunnerApi.Pipeline graph) {
    var withoutSplittables = ProtoOverrides.updateTransform(
        PTransformTranslation.PAR_DO_TRANSFORM_URN, graph, SplittableParDoExpander.createSizedReplacement());
    var trimmed = TrivialNativeTransformExpander.forKnownUrns(withoutSplittables, RUN_BY_FLINK_ITSELF);
    return GreedyPipelineFuser.fuse(trimmed).toPipeline();
  }
}
