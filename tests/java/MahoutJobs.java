import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;
import org.apache.lucene.analysis.Analyzer;
import org.apache.mahout.clustering.kmeans.KMeansDriver;
import org.apache.mahout.clustering.kmeans.RandomSeedGenerator;
import org.apache.mahout.common.distance.CosineDistanceMeasure;
import org.apache.mahout.vectorizer.DictionaryVectorizer;
import org.apache.mahout.vectorizer.DocumentProcessor;
import org.apache.mahout.vectorizer.common.PartialVectorMerger;

/**
 * MahoutJobs vectorize TOKENS OUT, tokenize DOCUMENTS OUT ANALYZER_CLASS, kmeans VECTORS OUT, or
 * commands LINE..., where each line is what follows `mahout` in a shell.
 */
public class MahoutJobs {
  static final Map<String, String> COMMANDS = Map.of(
      "seq2sparse", "vectorizer.SparseVectorsFromSequenceFiles", "seqdirectory", "text.SequenceFilesFromDirectory",
      "seqdumper", "utils.SequenceFileDumper", "vectordump", "utils.vectors.VectorDumper");

  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.set("hadoop.tmp.dir", args[0].equals("commands") ? "scratch" : args[2] + "-scratch");
    // By default Hadoop looks only every one to five seconds whether a job has ended.
    conf.setInt("mapreduce.client.completion.pollinterval", 20);
    conf.setInt("mapreduce.client.progressmonitor.pollinterval", 20);
    if (args[0].equals("commands")) {
      for (String line : List.of(args).subList(1, args.length)) {
        String[] words = line.split(" ");
        var constructor = Class.forName("org.apache.mahout." + COMMANDS.get(words[0])).getDeclaredConstructor();
        constructor.setAccessible(true);
        String[] flags = Arrays.copyOfRange(words, 1, words.length);
        if (ToolRunner.run(new Configuration(conf), (Tool) constructor.newInstance(), flags) != 0) System.exit(1);
      }
      return;
    }
    Path input = new Path(args[1]), output = new Path(args[2]);
    if (args[0].equals("tokenize")) {
      DocumentProcessor.tokenizeDocuments(input, Class.forName(args[3]).asSubclass(Analyzer.class), output, conf);
    } else if (args[0].equals("kmeans")) {
      Path seeds = RandomSeedGenerator.buildRandom(conf, input, new Path(output, "seeds"), 3, new CosineDistanceMeasure());
      KMeansDriver.run(conf, input, seeds, output, 0.01, 5, true, 0, true);
    } else {
      DictionaryVectorizer.createTermFrequencyVectors(
          input, output, "tf-vectors", conf, 1, 1, 0f, PartialVectorMerger.NO_NORMALIZING, false, 1, 100, false, true);
    }
  }
}
